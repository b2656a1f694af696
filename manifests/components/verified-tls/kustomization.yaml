# The server keeps its own CA and certificate, and kube-apiserver verifies it. Needs Kubernetes 1.30.
# List this component last, since it patches the APIServices that others add.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - policy.yaml
  - secret.yaml
labels:
  - pairs:
      k8s-app: metrics-server
patches:
  - target: {kind: Deployment, name: metrics-server}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-secret=kube-system/metrics-server-tls}
  - target: {kind: APIService, labelSelector: k8s-app=metrics-server}
    patch: |
      - {op: remove, path: /spec/insecureSkipTLSVerify}
  - target: {kind: ClusterRole, name: "system:metrics-server-ca-bundle"}
    patch: |
      - {op: remove, path: /metadata/annotations/config.kubernetes.io~1local-config}
