{{- if include "metrics-server.monitored" . }}
{{- $name := include "metrics-server.fullname" . }}
{{- $namespace := include "metrics-server.namespace" . }}
{{- $type := include "metrics-server.tlsType" . }}
{{- $sendsToken := not .Values.metrics.enabled }}
{{- /*
Where Prometheus finds the server's CA. It verifies the server only if it sends a token. The Operator drops a
ServiceMonitor whose CA is missing, and a scrape without a token has no secret to protect.
*/}}
{{- $ca := dict }}
{{- if or .Values.serviceMonitor.tlsConfig (not $sendsToken) }}
{{- else if eq $type "self-managed" }}
{{- $ca = dict "secret" (dict "name" (print $name "-tls") "key" "ca.crt") }}
{{- else if and .Values.apiService.caBundle (include "metrics-server.caBundle" .) }}
{{- $ca = dict "configMap" (dict "name" (print $name "-ca") "key" "ca.crt") }}
apiVersion: v1
kind: ConfigMap
{{ include "metrics-server.metadata" (dict "root" . "suffix" "-ca") }}
data:
  ca.crt: {{ include "metrics-server.caBundle" . | quote }}
---
{{- else if has $type (list "helm" "cert-manager" "existingSecret") }}
{{- $ca = dict "secret" (dict "name" (include "metrics-server.tlsSecret" .) "key" "ca.crt") }}
{{- else }}
{{- fail "Prometheus would send its token to a server that it cannot verify. Set tls.type=self-managed, or give the CA in serviceMonitor.tlsConfig, or set metrics.enabled so that no token is needed" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "metrics-server.metadata" (dict "root" . "labels" .Values.serviceMonitor.additionalLabels) }}
spec:
  jobLabel: app.kubernetes.io/instance
  namespaceSelector:
    matchNames: [{{ quote $namespace }}]
  selector:
    matchLabels:
      {{- include "metrics-server.selector" . | nindent 6 }}
  endpoints:
    - port: https
      path: /metrics
      scheme: https
      {{- if .Values.serviceMonitor.tlsConfig }}
      tlsConfig: {{ toJson .Values.serviceMonitor.tlsConfig }}
      {{- else if $ca }}
      tlsConfig: {{ toJson (dict "ca" $ca "serverName" (printf "%s.%s.svc" $name $namespace)) }}
      {{- else }}
      tlsConfig: {insecureSkipVerify: true}
      {{- end }}
      {{- if $sendsToken }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      {{- end }}
      {{- range $field := list "interval" "scrapeTimeout" "metricRelabelings" "relabelings" }}
      {{- with index $.Values.serviceMonitor $field }}
      {{- toYaml (dict $field .) | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
