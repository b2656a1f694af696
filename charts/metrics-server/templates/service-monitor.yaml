{{- if include "metrics-server.monitored" . }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "metrics-server.metadata" (dict "root" . "labels" .Values.serviceMonitor.additionalLabels) }}
spec:
  jobLabel: app.kubernetes.io/instance
  namespaceSelector:
    matchNames: [{{ include "metrics-server.namespace" . | quote }}]
  selector:
    matchLabels:
      {{- include "metrics-server.selector" . | nindent 6 }}
  endpoints:
    - port: https
      path: /metrics
      scheme: https
      tlsConfig: {insecureSkipVerify: true}
      {{- if not .Values.metrics.enabled }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      {{- end }}
      {{- range $field := list "interval" "scrapeTimeout" "metricRelabelings" "relabelings" }}
      {{- with index $.Values.serviceMonitor $field }}
      {{- toYaml (dict $field .) | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
