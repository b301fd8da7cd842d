# Headless, so that Prometheus finds every pod by this name.
apiVersion: v1
kind: Service
metadata:
  name: avq-metrics
  labels:
    app.kubernetes.io/name: avq
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: avq
  ports:
    - { name: metrics, port: 9464, targetPort: metrics }
