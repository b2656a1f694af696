# A serving certificate from cert-manager, which kube-apiserver verifies.
# List this component after custom-metrics, whose APIServices it must patch too.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - certificates.yaml
patches:
  # The server keeps no certificate of its own, so it needs neither the Secret nor the permissions.
  - target: {name: "metrics-server-tls|system:metrics-server-ca-bundle"}
    patch: |
      $patch: delete
      apiVersion: v1
      kind: Any
      metadata: {name: any}
  - target: {kind: Deployment, name: metrics-server}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/args/7, value: --tls-secret=metrics-server-tls}
      - {op: remove, path: /spec/template/spec/containers/0/args/7}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-cert-file=/etc/metrics-server/tls/tls.crt}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-private-key-file=/etc/metrics-server/tls/tls.key}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: serving-certificate, mountPath: /etc/metrics-server/tls, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: serving-certificate, secret: {secretName: metrics-server-serving}}
  - target: {kind: APIService, labelSelector: k8s-app=metrics-server}
    patch: |
      - {op: remove, path: /metadata/annotations/metrics-server~1ca-bundle}
      - op: add
        path: /metadata/annotations/cert-manager.io~1inject-ca-from
        value: kube-system/metrics-server-serving
