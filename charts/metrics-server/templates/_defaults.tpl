{{/* The defaults that depend on other values. Each gives way to a value that says otherwise. */}}

{{/* Takes (list $ pattern). Not empty if a flag of the user's matches. */}}
{{- define "metrics-server.hasFlag" -}}
{{- $values := (first .).Values }}
{{- range concat ($values.defaultArgs | default list) ($values.args | default list) }}
{{- if regexMatch (printf "^--(%s)(=|$)" (last $)) (toString . | replace "_" "-") }}true{{ end }}
{{- end }}
{{- end }}

{{/* Not empty if kubelets get tokens of an account that the chart makes. --kubeconfig may name another cluster. */}}
{{- define "metrics-server.kubeletToken" -}}
{{- $enabled := (.Values.kubeletToken).enabled }}
{{- if kindIs "bool" $enabled }}
{{- if $enabled }}true{{ end }}
{{- else if and .Values.rbac.create (not (include "metrics-server.hasFlag" (list . "kubeconfig|kubelet-service-account"))) }}true
{{- end }}
{{- end }}

{{/* Not empty if an annotation asks a controller, such as cert-manager's or OpenShift's, for the caBundle. */}}
{{- define "metrics-server.injectionAnnotated" -}}
{{- range $key, $_ := .Values.apiService.annotations }}
{{- if regexMatch "(?i)inject.*ca|ca.*inject" $key }}true{{ end }}
{{- end }}
{{- end }}

{{/* self-managed lets the server patch its APIServices, so it is no default where nodes or other pods get its account's tokens. */}}
{{- define "metrics-server.tlsType" -}}
{{- $api := .Values.apiService }}
{{- $ownTokenStays := or (include "metrics-server.kubeletToken" .) (include "metrics-server.hasFlag" (list . "kubelet-service-account")) }}
{{- $ownAccount := ne (include "metrics-server.serviceAccount" .) "default" }}
{{- $arranged := or $api.insecureSkipTLSVerify $api.caBundle (include "metrics-server.injectionAnnotated" .) (include "metrics-server.hasFlag" (list . "kubeconfig|tls-cert-file")) }}
{{- if .Values.tls.type }}{{ .Values.tls.type }}
{{- else if and .Values.rbac.create $api.create $ownTokenStays $ownAccount (not $arranged) }}self-managed
{{- else }}metrics-server
{{- end }}
{{- end }}

{{/* On the host network, 10250 is the kubelet's. */}}
{{- define "metrics-server.port" -}}
{{ .Values.containerPort | default (.Values.hostNetwork.enabled | empty | ternary 10250 4443) | int }}
{{- end }}
