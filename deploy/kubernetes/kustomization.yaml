# Needs the Secrets avq-tls, avq-tokens and avq-redis (docs/deployment.md).
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - metrics-service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
images:
  - name: avq
    newName: registry.example.com/avq # Where you pushed the image of deploy/Dockerfile.
    newTag: 0.1.0
