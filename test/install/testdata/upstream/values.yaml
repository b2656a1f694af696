# Renders the selector of upstream's manifests instead of that of its chart.
asManifests: false

# Upstream's values and defaults. The template reads few of them, but
# `helm upgrade --reuse-values` hands them all to the next chart.
image: {repository: registry.example.com/metrics-server/metrics-server, tag: "", pullPolicy: IfNotPresent}
imagePullSecrets: []
nameOverride: ""
fullnameOverride: ""
namespaceOverride: ""
commonLabels: {}
podLabels: {}
podAnnotations: {}
deploymentAnnotations: {}
serviceAccount: {create: true, name: "", annotations: {}, secrets: []}
rbac: {create: true, pspEnabled: false}
apiService: {create: true, annotations: {}, insecureSkipTLSVerify: true, caBundle: ""}
defaultArgs:
  - --cert-dir=/tmp
  - --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
  - --kubelet-use-node-status-port
  - --metric-resolution=15s
args: []
containerPort: 10250
hostNetwork: {enabled: false}
hostUsers:
podSecurityContext: {}
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
resources:
  requests: {cpu: 100m, memory: 200Mi}
livenessProbe:
  httpGet: {path: /livez, port: https, scheme: HTTPS}
  periodSeconds: 10
  failureThreshold: 3
readinessProbe:
  httpGet: {path: /readyz, port: https, scheme: HTTPS}
  periodSeconds: 10
  failureThreshold: 3
replicas: 1
revisionHistoryLimit:
updateStrategy: {}
podDisruptionBudget: {enabled: false, minAvailable: null, maxUnavailable: null, unhealthyPodEvictionPolicy: null}
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
schedulerName: ""
dnsConfig: {}
tmpVolume: {emptyDir: {}}
extraVolumes: []
extraVolumeMounts: []
service: {type: ClusterIP, port: 443, annotations: {}, labels: {}}
metrics: {enabled: false}
serviceMonitor: {enabled: false, additionalLabels: {}, interval: 1m, scrapeTimeout: 10s, metricRelabelings: [], relabelings: []}
addonResizer:
  enabled: false
  image: {tag: 1.8.23}
  resources:
    requests: {cpu: 40m, memory: 25Mi}
  nanny: {extraCpu: 1m, extraMemory: 2Mi, minClusterSize: 100, pollPeriod: 300000, threshold: 5}
tls:
  type: metrics-server
  clusterDomain: cluster.local
  certManager: {}
  helm: {lookup: true, certDurationDays: 365}
  existingSecret: {name: "", lookup: true}
