apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  name: metrics-server
  namespace: kube-system
spec:
  interval: 1h
  url: oci://registry.example.com/charts/metrics-server
  ref: {tag: 0.4.0}
  layerSelector: {mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip, operation: copy}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: metrics-server
  namespace: kube-system
spec:
  interval: 10m
  chartRef: {kind: OCIRepository, name: metrics-server}
  driftDetection: {mode: enabled}
  upgrade:
    # A change to upstream's chart may succeed only once the last old pod has stopped. The default tries once.
    strategy: {name: RetryOnFailure, retryInterval: 20s}
  values: {}
