# Kubelets get short-lived tokens that can read their stats and nothing else.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
labels:
  - pairs:
      k8s-app: metrics-server
patches:
  - target: {kind: Deployment, name: metrics-server}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --kubelet-service-account=kube-system/metrics-server-kubelet}
