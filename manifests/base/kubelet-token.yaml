# Kubelets get short-lived tokens of this account, which can read their stats and nothing else.
# With PruneLast, Argo CD deletes these only after the pods that need them have been replaced.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: metrics-server-kubelet
  namespace: kube-system
  annotations: {argocd.argoproj.io/sync-options: PruneLast=true}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:metrics-server-kubelet
  annotations: {argocd.argoproj.io/sync-options: PruneLast=true}
rules:
  - apiGroups: [""]
    resources: [nodes/metrics, nodes/stats]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: system:metrics-server-kubelet
  annotations: {argocd.argoproj.io/sync-options: PruneLast=true}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:metrics-server-kubelet"}
subjects:
  - {kind: ServiceAccount, name: metrics-server-kubelet, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: metrics-server-kubelet-token
  namespace: kube-system
  annotations: {argocd.argoproj.io/sync-options: PruneLast=true}
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
    resourceNames: [metrics-server-kubelet]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: metrics-server-kubelet-token
  namespace: kube-system
  annotations: {argocd.argoproj.io/sync-options: PruneLast=true}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: metrics-server-kubelet-token}
subjects:
  - {kind: ServiceAccount, name: metrics-server, namespace: kube-system}
