# For the first of two commits, over pods that are upstream's or lack --tls-secret: it holds back v1
# and verification, which those would fail. Remove it after the rollout. List it last.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      $patch: delete
      apiVersion: apiregistration.k8s.io/v1
      kind: APIService
      metadata: {name: v1.metrics.k8s.io}
  - target: {kind: APIService, labelSelector: k8s-app=metrics-server}
    patch: |
      - {op: add, path: /spec/insecureSkipTLSVerify, value: true}
