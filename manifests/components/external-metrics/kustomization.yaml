# Serves external.metrics.k8s.io. A cluster can have only one provider of it, and that is often KEDA.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - apiservice.yaml
patches:
  - target: {kind: Deployment, name: metrics-server}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-external-metrics}
  - target: {kind: ClusterRole, name: "system:metrics-server-ca-bundle"}
    patch: |
      - {op: add, path: /rules/0/resourceNames/-, value: v1beta1.external.metrics.k8s.io}
