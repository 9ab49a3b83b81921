apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  # These two need the Prometheus Operator.
  - pod-monitor.yaml
  - prometheus-rule.yaml

labels:
  - pairs:
      app.kubernetes.io/name: stream-maha
    includeSelectors: true

images:
  - name: stream-maha
    newName: stream-maha  # where you pushed the image that deploy/Dockerfile builds
    newTag: 0.2.0

# Generated names carry a hash of the content, so an edit restarts the workers.
configMapGenerator:
  - name: stream-maha
    files: [config.yaml]

secretGenerator:
  - name: stream-maha
    envs: [secret.env]
