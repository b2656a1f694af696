# The panels of the Grafana dashboard, three to a row. The chart replaces TARGET with the labels of this release's Service.

- title: Serving
  description: Whether the API answers through kube-apiserver (1 or 0), and how many replicas are ready.
  unit: none
  queries:
    - {legend: API available, expr: 'max(metrics_server_api_available{TARGET})'}
    - {legend: ready replicas, expr: 'sum(metrics_server_ready{TARGET}) or vector(0)'}
- title: Requests
  description: Requests for metrics, by status code. 429 means too many large lists at once.
  unit: reqps
  queries:
    - legend: '{{code}}'
      expr: sum by (code) (rate(apiserver_request_total{TARGET,group=~".*metrics.k8s.io"}[$__rate_interval]))
- title: Nodes and containers with values
  description: What the replica with the most values has.
  unit: none
  queries:
    - {legend: '{{type}}', expr: 'max by (type) (metrics_server_storage_points{TARGET})'}

- title: Nodes without metrics
  description: By reason. docs/troubleshooting.md explains each.
  unit: none
  queries:
    - {legend: total, expr: 'max(sum by (pod) (metrics_server_failing_nodes{TARGET}))'}
    - {legend: '{{reason}}', expr: 'max by (reason) (metrics_server_failing_nodes{TARGET}) > 0'}
- title: Pods without metrics
  description: By reason. docs/troubleshooting.md explains each.
  unit: none
  queries:
    - {legend: total, expr: 'max(sum by (pod) (metrics_server_withheld_pods{TARGET}))'}
    - {legend: '{{reason}}', expr: 'max by (reason) (metrics_server_withheld_pods{TARGET}) > 0'}
- title: Freshness
  description: The age of values when they were served, and the time since the list of nodes and pods was current.
  unit: s
  queries:
    - legend: values, median
      expr: >-
        histogram_quantile(0.5,
        sum by (le) (rate(metrics_server_api_metric_freshness_seconds_bucket{TARGET}[$__rate_interval])))
    - legend: values, 99th percentile
      expr: >-
        histogram_quantile(0.99,
        sum by (le) (rate(metrics_server_api_metric_freshness_seconds_bucket{TARGET}[$__rate_interval])))
    - {legend: nodes and pods, expr: 'max(metrics_server_inventory_age_seconds{TARGET})'}

- title: CPU
  description: The cores that each replica uses.
  unit: none
  queries:
    - {legend: '{{pod}}', expr: 'rate(process_cpu_seconds_total{TARGET}[$__rate_interval])'}
- title: Memory
  description: The resident memory of each replica.
  unit: bytes
  queries:
    - {legend: '{{pod}}', expr: 'process_resident_memory_bytes{TARGET}'}
- title: Traffic from kubelets
  description: By whether the node is in the replica's zone. Clouds charge for traffic between zones.
  unit: Bps
  queries:
    - legend: '{{zone}}'
      expr: sum by (zone) (rate(metrics_server_kubelet_zone_bytes_total{TARGET}[$__rate_interval]))
