{{/* The values that no template reads, such as misspelled ones, as a YAML list. */}}
{{- define "metrics-server.unknownValues" -}}
{{- $known := dict
  "image" "reference repository tag pullPolicy"
  "serviceAccount" "create name annotations secrets"
  "rbac" "create pspEnabled"
  "apiService" "create annotations insecureSkipTLSVerify caBundle lookup"
  "ephemeralStorage" "enabled"
  "customMetrics" "enabled"
  "externalMetrics" "enabled"
  "kubeletToken" "enabled"
  "migration" "enabled"
  "throttling" "enabled"
  "watch" "enabled"
  "tests" "enabled"
  "hostNetwork" "enabled"
  "podDisruptionBudget" "enabled minAvailable maxUnavailable unhealthyPodEvictionPolicy"
  "service" "type port annotations labels ipFamilyPolicy ipFamilies"
  "metrics" "enabled"
  "serviceMonitor" "enabled withToken additionalLabels interval scrapeTimeout metricRelabelings relabelings tlsConfig"
  "prometheusRule" "enabled additionalLabels alerts"
  "dashboard" "enabled namespace labels annotations"
  "networkPolicy" "enabled ingressFrom egressTo egressPorts"
  "tls" "type clusterDomain helm certManager existingSecret generated"
}}
{{- $opaque := `global enabled addonResizer
  imagePullSecrets nameOverride fullnameOverride namespaceOverride commonLabels podLabels podAnnotations
  deploymentAnnotations defaultArgs args containerPort hostUsers podSecurityContext securityContext resources
  livenessProbe readinessProbe replicas revisionHistoryLimit updateStrategy priorityClassName nodeSelector
  tolerations affinity topologySpreadConstraints schedulerName dnsConfig tmpVolume extraVolumes
  extraVolumeMounts extraEnv resolution` }}
{{- range $key, $value := .Values }}
{{- if hasKey $known $key }}
{{- range $field, $_ := $value }}
{{- if not (has $field (splitList " " (get $known $key))) }}
- {{ printf "%s.%s" $key $field | quote }}
{{- end }}
{{- end }}
{{- else if not (has $key (regexSplit `\s+` $opaque -1)) }}
- {{ quote $key }}
{{- end }}
{{- end }}
{{- end }}
