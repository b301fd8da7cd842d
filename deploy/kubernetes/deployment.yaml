apiVersion: apps/v1
kind: Deployment
metadata:
  name: avq
spec:
  # The autoscaler owns the number of replicas.
  selector:
    matchLabels:
      app.kubernetes.io/name: avq
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: avq
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # The Service would set AVQ_PORT, which is one of the options.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: avq
      containers:
        - name: avq
          image: avq
          env:
            - { name: AVQ_TLS_CERT, value: /etc/avq/tls/tls.crt }
            - { name: AVQ_TLS_KEY, value: /etc/avq/tls/tls.key }
            - { name: AVQ_TOKENS, value: /etc/avq/tokens/tokens }
            # Probes cannot speak TLS, so they get a port that serves health and nothing else.
            - { name: AVQ_HEALTH_PORT, value: "50052" }
            - name: AVQ_PROFILES
              valueFrom:
                secretKeyRef: { name: avq-redis, key: url }
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: metrics, containerPort: 9464 }
          startupProbe:
            grpc: { port: 50052 }
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            grpc: { port: 50052 }
            periodSeconds: 5
            timeoutSeconds: 2
          livenessProbe:
            grpc: { port: 50052 }
            timeoutSeconds: 5
          lifecycle:
            # The Service takes a moment to stop sending calls to a pod that is ending.
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            # One worker uses one core. A CPU limit would only add lag.
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 3Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: tls, mountPath: /etc/avq/tls, readOnly: true }
            - { name: tokens, mountPath: /etc/avq/tokens, readOnly: true }
            - { name: kernels, mountPath: /var/cache/avq }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: tls
          secret: { secretName: avq-tls, defaultMode: 0440 }
        - name: tokens
          secret: { secretName: avq-tokens, defaultMode: 0440 }
        - name: kernels
          emptyDir: {}
        - name: scratch
          emptyDir: {}
