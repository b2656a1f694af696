# The server sets caBundle before it turns ready. Applying this again leaves that alone.
# With the force annotation, Flux replaces an APIService that it cannot patch, as when going back to upstream.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta1.metrics.k8s.io
  annotations:
    metrics-server/ca-bundle: server
    kustomize.toolkit.fluxcd.io/force: enabled
spec:
  group: metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: metrics-server, namespace: kube-system, port: 443}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.metrics.k8s.io
  annotations:
    metrics-server/ca-bundle: server
    kustomize.toolkit.fluxcd.io/force: enabled
spec:
  group: metrics.k8s.io
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: metrics-server, namespace: kube-system, port: 443}
