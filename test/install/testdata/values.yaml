# A values file such as a user of upstream's chart might have.
image:
  repository: mirror.example.com/metrics-server/metrics-server
  tag: v0.8.0
replicas: 2
args:
  - --kubelet-insecure-tls
  - --metric-resolution=30s
containerPort: 4443
commonLabels:
  team: platform
  cost-center: 12345678
podAnnotations:
  cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
podDisruptionBudget:
  enabled: true
  minAvailable: 1
resources:
  requests:
    cpu: 100m
    memory: 200Mi
  limits:
    memory: 400Mi
tolerations:
  - key: CriticalAddonsOnly
    operator: Exists
metrics:
  enabled: true
rbac:
  pspEnabled: true
addonResizer:
  enabled: true
  nanny:
    minClusterSize: 50
