# Every value of the kubernetes-sigs/metrics-server chart is accepted here.
# Those marked "new" are this chart's own.

image:
  # New. The whole reference, such as registry.example.com/metrics-server:v1.
  # It wins over repository and tag, so a values file may go on pinning upstream's.
  reference: ""
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""
namespaceOverride: ""
commonLabels: {}
podLabels: {}
podAnnotations: {}
deploymentAnnotations: {}

serviceAccount:
  create: true
  name: ""
  annotations: {}
  secrets: []
rbac:
  create: true
  # No effect: Kubernetes no longer has PodSecurityPolicy.
  pspEnabled: false

apiService:
  create: true
  annotations: {}
  # Applies only when there is no CA to verify the server against.
  insecureSkipTLSVerify: true
  # PEM, or the same in base64.
  caBundle: ""

defaultArgs:
  - --cert-dir=/tmp
  - --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
  - --kubelet-use-node-status-port
  - --metric-resolution=15s
args: []

# New. The parts that are off by default.
ephemeralStorage:
  enabled: false
customMetrics:
  enabled: false
externalMetrics:
  enabled: false
throttling:
  enabled: false
watch:
  enabled: false

# New. Kubelets get short-lived tokens that can read their stats and nothing else.
kubeletToken:
  enabled: false

containerPort: 10250
hostNetwork:
  # The kubelet holds the node's port 10250, so set containerPort too.
  enabled: false
# true or false; unset leaves it to Kubernetes.
hostUsers:

podSecurityContext: {}
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault

resources:
  requests:
    cpu: 20m
    memory: 128Mi

livenessProbe:
  httpGet: {path: /livez, port: https, scheme: HTTPS}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 3
readinessProbe:
  httpGet: {path: /readyz, port: https, scheme: HTTPS}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 5

replicas: 1
revisionHistoryLimit:
# Empty means a rolling update that always keeps a ready pod.
updateStrategy: {}
podDisruptionBudget:
  enabled: false
  # With neither, maxUnavailable is 1.
  minAvailable:
  maxUnavailable:
  unhealthyPodEvictionPolicy:

priorityClassName: system-cluster-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# With neither this nor affinity, several replicas are spread over nodes and zones.
topologySpreadConstraints: []
schedulerName: ""
dnsConfig: {}

# Empty means an emptyDir.
tmpVolume: {}
extraVolumes: []
extraVolumeMounts: []

service:
  type: ClusterIP
  port: 443
  annotations: {}
  labels: {}

metrics:
  # Lets anyone who can reach the pod read the server's own /metrics.
  enabled: false
serviceMonitor:
  # Takes metrics.enabled or withToken too.
  enabled: false
  # New. Prometheus logs in with its own token, which must be allowed to get /metrics.
  withToken: false
  additionalLabels: {}
  interval: 1m
  scrapeTimeout: 10s
  metricRelabelings: []
  relabelings: []
# New. Alert rules for the Prometheus Operator.
prometheusRule:
  enabled: false
  additionalLabels: {}

# New. Limits the pod's traffic to its own port, DNS and egressPorts.
networkPolicy:
  enabled: false
  # Peers that may connect; empty means any. Include every kube-apiserver.
  ingressFrom: []
  # Peers that the server may connect to; empty means any.
  egressTo: []
  # The TCP ports of kube-apiserver and the kubelets; empty means 443, 6443 and 10250.
  egressPorts: []

# New. The pod that `helm test` runs.
tests:
  enabled: true

# No effect: set resources instead.
addonResizer:
  enabled: false

tls:
  # Where the serving certificate comes from: metrics-server (self-signed at
  # start), helm, cert-manager, existingSecret, or self-managed (new: the server
  # keeps and rotates a CA, and has kube-apiserver verify it).
  type: metrics-server
  clusterDomain: cluster.local
  helm:
    certDurationDays: 365
    # Keeps the installed certificate across upgrades.
    lookup: true
  certManager:
    addInjectorAnnotations: true
    existingIssuer:
      enabled: false
      kind: Issuer
      name: ""
    duration: ""
    renewBefore: ""
    annotations: {}
    labels: {}
  existingSecret:
    name: ""
    # Reads the CA from the Secret's ca.crt.
    lookup: true
