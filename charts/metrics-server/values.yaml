# Every value of the kubernetes-sigs/metrics-server chart is accepted here. `make generate` writes
# the comments above the values into README.md.

image:
  # The whole reference, with its tag or digest. It wins over `repository` and `tag`, so a values
  # file may go on pinning upstream's.
  reference: ""
  # Empty means the one that a published chart names. One that looks like upstream's is refused.
  repository: ""
  # Empty means the tag and digest that a published chart names.
  tag: ""
  # When nodes pull the image.
  pullPolicy: IfNotPresent
# Secrets for pulling the image.
imagePullSecrets: []

# Replaces the chart's name in names and labels.
nameOverride: ""
# Replaces the objects' whole name.
fullnameOverride: ""
# Replaces the release's namespace.
namespaceOverride: ""
# Labels for every object.
commonLabels: {}
# Labels for the pods.
podLabels: {}
# Annotations for the pods.
podAnnotations: {}
# Annotations for the Deployment.
deploymentAnnotations: {}

serviceAccount:
  # Makes the account that the server runs as.
  create: true
  # Its name; empty means the objects' name, or `default` if none is made.
  name: ""
  # Its annotations.
  annotations: {}
  # Its Secrets.
  secrets: []
rbac:
  # Makes the roles and their bindings.
  create: true
  # No effect: Kubernetes no longer has PodSecurityPolicy.
  pspEnabled: false

apiService:
  # Registers the APIs.
  create: true
  # Annotations for the APIServices.
  annotations: {}
  # Applies only when there is no CA. Unset then means true, and false is refused unless an
  # annotation asks for the CA to be injected.
  insecureSkipTLSVerify:
  # The CA of your own certificate: PEM, or the same in base64.
  caBundle: ""
  # Lets a release that replaced another server copy the live `caBundle` at each upgrade, so that
  # `helm rollback` can return to that server. A fresh install never copies it.
  lookup: true
migration:
  # Holds back verification and `v1`. Set it for the first of the two steps that replace upstream,
  # or an unverified install.
  enabled: false

kubeletToken:
  # Kubelets get short-lived tokens that can read their stats and nothing else. Unset means true,
  # unless `rbac.create` is false or `args` has `--kubelet-service-account` or `--kubeconfig`.
  enabled:

# The usual flags.
defaultArgs:
  - --cert-dir=/tmp
  - --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
  - --kubelet-use-node-status-port
  - --metric-resolution=15s
# The time between scrapes of a node, which wins over `defaultArgs`. With 5s, autoscalers see a
# change sooner, and scraping costs three times as much, on the nodes too.
resolution: ""
# More flags, which win over the others.
args: []
# More environment variables, as in a container's `env`.
extraEnv: []

ephemeralStorage:
  # Adds ephemeral-storage to usage.
  enabled: false
customMetrics:
  # Serves custom.metrics.k8s.io.
  enabled: false
externalMetrics:
  # Serves external.metrics.k8s.io.
  enabled: false
throttling:
  # Measures CPU throttling, for kubectl usage and the custom metrics.
  enabled: false
watch:
  # Allows watches on node and pod metrics.
  enabled: false

# The pod's port. Unset means 10250, or 4443 on the host network, where the kubelet has 10250.
containerPort:
hostNetwork:
  # For a control plane that cannot reach pod addresses.
  enabled: false
# true or false; unset leaves it to Kubernetes.
hostUsers:

# The pod's security context.
podSecurityContext: {}
# The container's security context.
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault

# Requests for a small cluster, and no limits.
resources:
  requests:
    cpu: 20m
    memory: 128Mi

# The liveness probe.
livenessProbe:
  httpGet: {path: /livez, port: https, scheme: HTTPS}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 3
# The readiness probe. Its period times its threshold delays a failover.
readinessProbe:
  httpGet: {path: /readyz, port: https, scheme: HTTPS}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 5

# The number of pods.
replicas: 1
# How many old ReplicaSets to keep.
revisionHistoryLimit:
# Empty means a rolling update that always keeps a ready pod. On the host network an old pod stops
# first, since it may hold the only free port.
updateStrategy: {}
podDisruptionBudget:
  # Makes a PodDisruptionBudget.
  enabled: false
  # A count or a percentage.
  minAvailable:
  # A count or a percentage. With neither, it is 1.
  maxUnavailable:
  # IfHealthyBudget or AlwaysAllow.
  unhealthyPodEvictionPolicy:

# The pods' priority class.
priorityClassName: system-cluster-critical
# The pods' node selector.
nodeSelector:
  kubernetes.io/os: linux
# The pods' tolerations.
tolerations: []
# The pods' affinity.
affinity: {}
# With neither this nor `affinity`, several replicas are spread over nodes and zones.
topologySpreadConstraints: []
# The pods' scheduler.
schedulerName: ""
# The pods' DNS settings.
dnsConfig: {}

# The volume at /tmp. Empty means an emptyDir.
tmpVolume: {}
# More volumes.
extraVolumes: []
# Where they are mounted.
extraVolumeMounts: []

service:
  # The Service's type.
  type: ClusterIP
  # Its port.
  port: 443
  # Its annotations.
  annotations: {}
  # Its labels.
  labels: {}
  # SingleStack, PreferDualStack or RequireDualStack.
  ipFamilyPolicy: ""
  # IPv4, IPv6 or both, in order.
  ipFamilies: []

metrics:
  # Lets anyone who can reach the pod read the server's own /metrics.
  enabled: false
serviceMonitor:
  # Makes a ServiceMonitor. It takes `metrics.enabled`, `withToken` or `prometheusRule.enabled` too.
  enabled: false
  # Prometheus logs in with its own token, which must be allowed to get /metrics.
  withToken: false
  # Its labels.
  additionalLabels: {}
  # The time between Prometheus's scrapes.
  interval: 1m
  # The time allowed for each.
  scrapeTimeout: 10s
  # Rules for the samples.
  metricRelabelings: []
  # Rules for the target.
  relabelings: []
  # Replaces the endpoint's `tlsConfig`. Empty means that Prometheus verifies the server against the
  # CA of `tls.type`, if it sends a token.
  tlsConfig: {}
prometheusRule:
  # Makes alerts for the Prometheus Operator. They need the ServiceMonitor, and imply `withToken`.
  enabled: false
  # Their labels.
  additionalLabels: {}
  # Changes to single alerts, by name, such as `MetricsServerDown: {for: 2m, severity: page}` or
  # `{enabled: false}`.
  alerts: {}
dashboard:
  # Makes a ConfigMap with a Grafana dashboard, for Grafana's sidecar.
  enabled: false
  # Its namespace; empty means the server's.
  namespace: ""
  # Its labels, beside `grafana_dashboard: "1"`, which they can replace.
  labels: {}
  # Its annotations, such as the one that names a Grafana folder.
  annotations: {}

networkPolicy:
  # Limits the pod's traffic to its own port, DNS and `egressPorts`.
  enabled: false
  # Peers that may connect; empty means any. Include every kube-apiserver.
  ingressFrom: []
  # Peers that the server may connect to; empty means any.
  egressTo: []
  # The TCP ports of kube-apiserver and the kubelets; empty means 443, 6443 and 10250.
  egressPorts: []

tests:
  # Renders the pod that `helm test` runs, and its read-only account. With `helm template`, set this to false or
  # pass `--skip-tests`.
  enabled: true

addonResizer:
  # No effect: set `resources` instead.
  enabled: false

tls:
  # Where the serving certificate comes from: `self-managed` (the server keeps and rotates a CA),
  # `metrics-server` (self-signed at start, and not verified), `helm`, `cert-manager` or
  # `existingSecret`. Empty means `self-managed`, unless other values rule that out. `helm` is verified
  # against itself, `cert-manager` against what that injects, and `existingSecret` against
  # `apiService.caBundle`, or else the Secret's `ca.crt`.
  type: ""
  # For the names in a certificate from Helm or cert-manager.
  clusterDomain: cluster.local
  helm:
    # The certificate's life. Nothing renews it.
    certDurationDays: 365
    # Keeps the installed certificate across upgrades.
    lookup: true
  certManager:
    # Has cert-manager set the APIServices' caBundle.
    addInjectorAnnotations: true
    existingIssuer:
      # Uses your issuer, and not a new CA.
      enabled: false
      # Issuer or ClusterIssuer.
      kind: Issuer
      # Its name.
      name: ""
    # The certificate's life.
    duration: ""
    # How long before its end it is renewed.
    renewBefore: ""
    # Annotations for cert-manager's objects.
    annotations: {}
    # Labels for them.
    labels: {}
  existingSecret:
    # A Secret with `tls.crt` and `tls.key`.
    name: ""
    # Reads the CA from the Secret's `ca.crt`.
    lookup: true
