{{- if (.Values.prometheusRule).enabled }}
{{- $changes := .Values.prometheusRule.alerts | default dict }}
{{- $names := list }}
{{- $rules := list }}
{{- range .Files.Get "monitoring/alerts.yaml" | replace "TARGET" (include "metrics-server.target" .) | fromYamlArray }}
{{- $names = append $names .alert }}
{{- $change := get $changes .alert | default dict }}
{{- $applies := or (not .tlsTypes) (has (include "metrics-server.tlsType" $) .tlsTypes) }}
{{- if and $applies (ne (toString $change.enabled) "false") }}
{{- $rule := dict "alert" .alert "expr" .expr "for" ($change.for | default .for) "annotations" (pick . "summary" "description") }}
{{- $rules = append $rules (set $rule "labels" (dict "severity" ($change.severity | default .severity))) }}
{{- end }}
{{- end }}
{{- range $name, $_ := $changes }}
{{- if not (has $name $names) }}
{{- fail (printf "prometheusRule.alerts has %q, but the alerts are %s" $name (join ", " $names)) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "metrics-server.metadata" (dict "root" . "labels" .Values.prometheusRule.additionalLabels) }}
spec:
  groups:
    - name: metrics-server
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
