apiVersion: v1
kind: ServiceAccount
metadata:
  name: metrics-server
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:metrics-server
rules:
  # Which kubelets to ask, and which pods and containers to expect from each.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  # The kubelet's /metrics/resource and /stats/summary.
  - apiGroups: [""]
    resources: [nodes/metrics, nodes/stats]
    verbs: [get]
  # Lasting faults, for kubectl describe.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: system:metrics-server
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:metrics-server"}
subjects:
  - {kind: ServiceAccount, name: metrics-server, namespace: kube-system}
---
# Lets the server ask kube-apiserver who a caller is and what it may read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: metrics-server:system:auth-delegator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
  - {kind: ServiceAccount, name: metrics-server, namespace: kube-system}
---
# Lets the server recognize the certificate that kube-apiserver proxies with.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: metrics-server-auth-reader
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: metrics-server, namespace: kube-system}
---
# Lets replicas compare their coverage. The names keep the server from the control plane's Leases.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: metrics-server-leases
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, update, delete]
    resourceNames: [
      metrics-server-0, metrics-server-1, metrics-server-2, metrics-server-3,
      metrics-server-4, metrics-server-5, metrics-server-6, metrics-server-7,
      metrics-server-8, metrics-server-9, metrics-server-10, metrics-server-11,
      metrics-server-12, metrics-server-13, metrics-server-14, metrics-server-15]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: metrics-server-leases
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: metrics-server-leases}
subjects:
  - {kind: ServiceAccount, name: metrics-server, namespace: kube-system}
---
# For users, not the server: whoever may view pods may see their usage.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:aggregated-metrics-reader
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [get, list, watch]
