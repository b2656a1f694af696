{{- if .Values.podDisruptionBudget.enabled }}
{{- $spec := dict }}
{{- range $field := list "minAvailable" "maxUnavailable" "unhealthyPodEvictionPolicy" }}
{{- $value := index $.Values.podDisruptionBudget $field }}
{{- if regexMatch "^[0-9]+$" (toString $value) }}{{ $_ := set $spec $field (int $value) }}
{{- else if $value }}{{ $_ := set $spec $field $value }}
{{- end }}
{{- end }}
{{- if and (hasKey $spec "minAvailable") (hasKey $spec "maxUnavailable") }}
{{- fail "set only one of podDisruptionBudget.minAvailable and podDisruptionBudget.maxUnavailable" }}
{{- else if not (or (hasKey $spec "minAvailable") (hasKey $spec "maxUnavailable")) }}
{{- $_ := set $spec "maxUnavailable" 1 }}
{{- end }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "metrics-server.metadata" (dict "root" .) }}
spec:
  {{- toYaml $spec | nindent 2 }}
  selector:
    matchLabels:
      {{- include "metrics-server.selector" . | nindent 6 }}
{{- end }}
