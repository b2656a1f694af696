{{- if (.Values.dashboard).enabled }}
{{- $id := printf "%s/%s" (include "metrics-server.namespace" .) (include "metrics-server.fullname" .) }}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
{{- $panels := list }}
{{- range $i, $panel := .Files.Get "monitoring/dashboard.yaml" | fromYamlArray }}
{{- $targets := list }}
{{- range $j, $query := .queries }}
{{- $expr := replace "TARGET" (include "metrics-server.target" $) .expr }}
{{- $targets = append $targets (dict "refId" (substr $j (add1 $j | int) "ABCDEF") "expr" $expr "legendFormat" .legend) }}
{{- end }}
{{- $place := dict "x" (mod $i 3 | mul 8) "y" (div $i 3 | mul 8) "w" 8 "h" 8 }}
{{- $format := dict "defaults" (dict "unit" .unit "min" 0) "overrides" list }}
{{- /* Rates need several scrapes, and Grafana does not know how far apart those are. */}}
{{- $interval := $.Values.serviceMonitor.interval | default "1m" }}
{{- $panels = append $panels (dict "id" (add1 $i) "type" "timeseries" "title" .title "description" .description "datasource" $source "gridPos" $place "fieldConfig" $format "interval" $interval "targets" $targets) }}
{{- end }}
{{- $variable := dict "name" "datasource" "label" "Data source" "type" "datasource" "query" "prometheus" }}
{{- $dashboard := dict "uid" (print "metrics-server-" (sha256sum $id | trunc 8)) "title" (printf "Metrics server (%s)" $id) "schemaVersion" 39 "refresh" "1m" "time" (dict "from" "now-6h" "to" "now") "templating" (dict "list" (list $variable)) "panels" $panels }}
{{- $labels := merge (deepCopy (.Values.dashboard.labels | default dict)) (dict "grafana_dashboard" "1") }}
apiVersion: v1
kind: ConfigMap
{{ include "metrics-server.metadata" (dict "root" . "suffix" "-dashboard" "namespace" .Values.dashboard.namespace "labels" $labels "annotations" .Values.dashboard.annotations) }}
data:
  {{ replace "/" "-" $id }}.json: |
    {{- toPrettyJson $dashboard | nindent 4 }}
{{- end }}
