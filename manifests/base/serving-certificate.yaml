# The server fills it in. Applying this again leaves the data alone.
apiVersion: v1
kind: Secret
metadata:
  name: metrics-server-tls
  namespace: kube-system
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: metrics-server-tls
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    # With create, the server could have this name filled with a token of any account in the namespace.
    verbs: [get, list, watch, update]
    resourceNames: [metrics-server-tls]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: metrics-server-tls
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: metrics-server-tls}
subjects:
  - {kind: ServiceAccount, name: metrics-server, namespace: kube-system}
---
# The last replica to stop needs this to remove the caBundle, so Argo CD must not prune it first.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:metrics-server-ca-bundle
  annotations: {argocd.argoproj.io/sync-options: PruneLast=true}
rules:
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get, list, watch, patch]
    resourceNames: [v1beta1.metrics.k8s.io, v1.metrics.k8s.io]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: system:metrics-server-ca-bundle
  annotations: {argocd.argoproj.io/sync-options: PruneLast=true}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:metrics-server-ca-bundle"}
subjects:
  - {kind: ServiceAccount, name: metrics-server, namespace: kube-system}
