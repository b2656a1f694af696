# Tells Argo CD that this is an OCI registry. Add username and password if it needs them.
apiVersion: v1
kind: Secret
metadata:
  name: metrics-server-charts
  namespace: argocd
  labels: {argocd.argoproj.io/secret-type: repository}
stringData:
  name: metrics-server-charts
  type: helm
  url: registry.example.com/charts
  enableOCI: "true"
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: metrics-server
  namespace: argocd
spec:
  project: default
  destination: {server: https://kubernetes.default.svc, namespace: kube-system}
  source:
    repoURL: registry.example.com/charts
    chart: metrics-server
    targetRevision: 0.4.0
    helm:
      valuesObject: {}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    # A revert to upstream succeeds only once the last old pod has stopped. The default gives up after five tries.
    retry:
      limit: -1
      refresh: true
      backoff: {duration: 5s, factor: 2, maxDuration: 20s}
