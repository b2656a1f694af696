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
  # kube-apiserver refuses insecureSkipTLSVerify beside a caBundle. The null removes that, whoever set it.
  - target: {kind: APIService, labelSelector: k8s-app=metrics-server}
    patch: |
      - {op: add, path: /spec/insecureSkipTLSVerify, value: true}
      - {op: add, path: /spec/caBundle, value: null}
      # A patch can only remove what exists.
      - {op: add, path: /metadata/annotations/cert-manager.io~1inject-ca-from, value: ""}
      - {op: remove, path: /metadata/annotations/cert-manager.io~1inject-ca-from}
