{{- /* `helm test` runs the doctor with an account that may read what it checks, and change nothing. */}}
{{- if and .Values.rbac.create .Values.apiService.create (ne (toString (.Values.tests).enabled) "false") }}
{{- $name := print (include "metrics-server.fullname" . | trunc 58 | trimSuffix "-") "-test" }}
{{- $namespace := include "metrics-server.namespace" . }}
{{- $account := print (include "metrics-server.fullname" .) "-doctor" }}
{{- /* These are not hooks: helm test --logs takes every hook for a pod, and prints the log of that name. */}}
apiVersion: v1
kind: ServiceAccount
{{ include "metrics-server.metadata" (dict "root" . "name" $account) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "metrics-server.metadata" (dict "root" . "name" (print "system:" $account) "clusterWide" true) }}
rules:
  - {apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [list]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [""], resources: [services], verbs: [get]}
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
---
{{ include "metrics-server.binding" (dict "root" . "name" (print "system:" $account) "clusterWide" true "account" $account) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "metrics-server.metadata" (dict "root" . "name" $account) }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list]}
---
{{ include "metrics-server.binding" (dict "root" . "name" $account "account" $account) }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $namespace }}
  # Not the server's labels, or the Service would select it.
  labels:
    app.kubernetes.io/name: {{ quote $name }}
  annotations:
    helm.sh/hook: test
    {{- /* An uninstall leaves hooks behind. But an older Helm would delete the pod before --logs has read it. */}}
    helm.sh/hook-delete-policy: before-hook-creation{{ if semverCompare ">=4.2.0-0" .Capabilities.HelmVersion.Version }},hook-succeeded,hook-failed{{ end }}
spec:
  restartPolicy: Never
  serviceAccountName: {{ quote $account }}
  {{- range $field := list "imagePullSecrets" "tolerations" }}
  {{- with index $.Values $field }}
  {{- toYaml (dict $field .) | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- with .Values.nodeSelector }}
  nodeSelector:
    {{- include "metrics-server.stringMap" (list .) | nindent 4 }}
  {{- end }}
  {{- with .Values.podSecurityContext }}
  securityContext:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  containers:
    - name: doctor
      image: {{ include "metrics-server.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy | default "IfNotPresent" }}
      args: [doctor, --after-install, --wait=1m]
      {{- with .Values.securityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
