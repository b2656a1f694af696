# Kubelets get short-lived tokens of this account, which can read their stats and nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: metrics-server-kubelet
  namespace: kube-system
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:metrics-server-kubelet
rules:
  - apiGroups: [""]
    resources: [nodes/metrics, nodes/stats]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: system:metrics-server-kubelet
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:metrics-server-kubelet"}
subjects:
  - {kind: ServiceAccount, name: metrics-server-kubelet, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: metrics-server-kubelet-token
  namespace: kube-system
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
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: metrics-server-kubelet-token}
subjects:
  - {kind: ServiceAccount, name: metrics-server, namespace: kube-system}
