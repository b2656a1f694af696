{{- if (.Values.prometheusRule).enabled }}
{{- $target := printf "namespace=%q,service=%q" (include "metrics-server.namespace" .) (include "metrics-server.fullname" .) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "metrics-server.metadata" (dict "root" . "labels" .Values.prometheusRule.additionalLabels) }}
spec:
  groups:
    - name: metrics-server
      rules:
        - alert: MetricsServerDown
          expr: absent(up{ {{- $target -}} } == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No metrics-server replica answers.
            description: Autoscalers get no metrics, and namespaces cannot be deleted.
        - alert: MetricsServerNodesFailing
          expr: max by (reason) (metrics_server_failing_nodes{ {{- $target -}} ,reason!~"waiting_.*"}) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Some nodes have no metrics.
            description: '{{ "{{ $value }} nodes fail with {{ $labels.reason }}" }}. kubectl top nodes names them and the fix.'
        - alert: MetricsServerPodsWithheld
          {{- /* In a busy cluster, some pod is always too new to have been reported. */}}
          expr: >-
            max by (reason) (metrics_server_withheld_pods{ {{- $target -}} ,reason!~"waiting_.*|outside_selector"}
            unless metrics_server_withheld_pods <= metrics_server_withheld_new_pods) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Some running pods have no metrics.
            description: '{{ "{{ $value }} pods are withheld with {{ $labels.reason }}" }}. Their autoscalers may not scale.'
        - alert: MetricsServerInventoryStale
          expr: max(metrics_server_inventory_age_seconds{ {{- $target -}} }) > 120
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A metrics-server replica cannot watch nodes and pods.
            description: New pods get no metrics from it. Its log has kube-apiserver's error.
{{- end }}
