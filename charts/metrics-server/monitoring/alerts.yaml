# The alerts of docs/monitoring.md. The chart replaces TARGET with the labels of this release's Service.
# An alert with `tlsTypes` exists only for those values of tls.type.

- alert: MetricsServerDown
  expr: absent(up{TARGET} == 1)
  for: 5m
  severity: critical
  summary: Prometheus cannot scrape any metrics-server replica.
  description: >-
    If none is running, autoscalers get no metrics, and namespaces cannot be deleted. Start with
    docs/monitoring.md#when-prometheus-cannot-scrape.

- alert: MetricsServerNotReady
  expr: max(metrics_server_ready{TARGET}) == 0
  for: 5m
  severity: critical
  summary: metrics-server is running, but no replica is ready.
  description: Autoscalers get no metrics, and namespaces cannot be deleted. Start with `kubectl usage doctor`.

- alert: MetricsServerAPIUnavailable
  expr: max(metrics_server_api_available{TARGET}) == 0 and max(metrics_server_ready{TARGET}) == 1
  for: 5m
  severity: critical
  summary: A metrics-server replica is ready, but requests through kube-apiserver fail.
  description: >-
    kube-apiserver cannot reach the replicas, does not trust them, or has no APIService for them. Autoscalers get no
    metrics. Start with `kubectl usage doctor`.

- alert: MetricsServerSecretMissing
  tlsTypes: [self-managed]
  expr: max(metrics_server_tls_secret_missing{TARGET}) == 1
  for: 5m
  severity: warning
  summary: The Secret of metrics-server's certificate is missing.
  description: The running replicas still serve, but no new one can become ready. Start with `kubectl usage doctor`.

- alert: MetricsServerCertificateExpiring
  tlsTypes: [self-managed, helm]
  expr: (min(metrics_server_tls_certificate_expiration_timestamp_seconds{TARGET}) - time()) < 14 * 24 * 3600
  for: 15m
  severity: warning
  summary: The certificate of metrics-server has not been renewed.
  description: >-
    It expires in {{ $value | humanizeDuration }}, and every request will then fail. Start with docs/certificate.md.

- alert: MetricsServerNodesFailing
  expr: max by (reason) (metrics_server_failing_nodes{TARGET,reason!~"waiting_.*"}) > 0
  for: 15m
  severity: warning
  summary: Some nodes have no metrics.
  description: '{{ $value }} nodes fail with {{ $labels.reason }}. Start with `kubectl usage doctor`.'

# In a busy cluster, some pod is always too new to have been reported.
- alert: MetricsServerPodsWithheld
  expr: >-
    max by (reason) (metrics_server_withheld_pods{TARGET,reason!~"waiting_.*|outside_selector"}
    unless metrics_server_withheld_pods <= metrics_server_withheld_new_pods) > 0
  for: 30m
  severity: warning
  summary: Some running pods have no metrics.
  description: >-
    {{ $value }} pods are withheld with {{ $labels.reason }}, so their autoscalers may not scale. Start with
    `kubectl usage doctor`.

# The pause between two watches that work is shorter than 5 seconds.
- alert: MetricsServerInventoryStale
  expr: max(metrics_server_inventory_age_seconds{TARGET}) > 5
  for: 7m
  severity: warning
  summary: A metrics-server replica cannot watch nodes and pods.
  description: New pods get no metrics from it. Start with `kubectl usage doctor`.
