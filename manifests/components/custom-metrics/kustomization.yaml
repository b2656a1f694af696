# Serves custom.metrics.k8s.io. A cluster can have only one provider of it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - apiservices.yaml
patches:
  - target: {kind: Deployment, name: metrics-server}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-custom-metrics}
  - target: {kind: ClusterRole, name: "system:metrics-server-ca-bundle"}
    patch: |
      - {op: add, path: /rules/0/resourceNames/-, value: v1beta1.custom.metrics.k8s.io}
      - {op: add, path: /rules/0/resourceNames/-, value: v1beta2.custom.metrics.k8s.io}
