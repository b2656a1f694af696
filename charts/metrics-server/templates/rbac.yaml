{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
{{ include "metrics-server.metadata" (dict "root" . "name" (include "metrics-server.serviceAccount" .) "annotations" .Values.serviceAccount.annotations) }}
{{- with .Values.serviceAccount.secrets }}
secrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- if .Values.rbac.create }}
{{- $name := include "metrics-server.fullname" . }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" (include "metrics-server.serviceAccount" .) "namespace" (include "metrics-server.namespace" .)) | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "metrics-server.metadata" (dict "root" . "name" (print "system:" $name) "clusterWide" true) }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes/metrics, nodes/stats]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
{{ include "metrics-server.binding" (dict "root" . "name" (print "system:" $name) "clusterWide" true) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "metrics-server.metadata" (dict "root" . "suffix" ":system:auth-delegator" "clusterWide" true) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects: {{ $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "metrics-server.metadata" (dict "root" . "suffix" "-auth-reader" "namespace" "kube-system") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: {{ $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "metrics-server.metadata" (dict "root" . "suffix" "-leases") }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, update, delete]
    resourceNames:
      {{- range until 16 }}
      - "{{ $name }}-{{ . }}"
      {{- end }}
---
{{ include "metrics-server.binding" (dict "root" . "name" (print $name "-leases")) }}
{{- $aggregation := dict }}
{{- range list "view" "edit" "admin" }}{{ $_ := set $aggregation (print "rbac.authorization.k8s.io/aggregate-to-" .) "true" }}{{ end }}
{{- /* People bind these by name: the first is that of upstream's chart, the second that of the manifests. */}}
{{- $roles := list (include "metrics-server.readerRole" .) }}
{{- $second := printf "system:aggregated-%s-reader" (trimSuffix "-server" $name) }}
{{- /* One that the manifests left behind serves as well, and Helm would refuse to adopt it. */}}
{{- $live := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" $second }}
{{- $marks := ($live.metadata).annotations | default dict }}
{{- if or (not $live) (and (eq (get $marks "meta.helm.sh/release-name") .Release.Name) (eq (get $marks "meta.helm.sh/release-namespace") .Release.Namespace)) }}
{{- $roles = append $roles $second }}
{{- end }}
{{- range $role := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "metrics-server.metadata" (dict "root" $ "name" $role "clusterWide" true "labels" $aggregation) }}
rules:
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [get, list, watch]
{{- end }}
{{- end }}
