{{- if .Values.apiService.create }}
{{- $names := list "v1beta1.metrics.k8s.io" }}
{{- $waiting := include "metrics-server.waitingAPIs" . | fromYamlArray }}
{{- if not (include "metrics-server.upstreamMayBeServing" .) }}
{{- $names = append $names "v1.metrics.k8s.io" }}
{{- range $name, $_ := include "metrics-server.optionalAPIs" . | fromYaml }}
{{- if not (has $name $waiting) }}{{ $names = append $names $name }}{{ end }}
{{- end }}
{{- end }}
{{- $caBundle := include "metrics-server.caBundle" . }}
{{- $injected := include "metrics-server.caInjected" . }}
{{- $skipVerification := and .Values.apiService.insecureSkipTLSVerify (not $injected) }}
{{- if eq .Values.tls.type "self-managed" }}
{{- $skipVerification = include "metrics-server.verificationMustWait" . }}
{{- end }}
{{- $annotations := deepCopy (.Values.apiService.annotations | default dict) }}
{{- if $injected }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" (include "metrics-server.namespace" .) (include "metrics-server.tlsSecret" .)) }}
{{- end }}
{{- range $name := $names }}
{{- $parts := splitn "." 2 $name }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
{{ include "metrics-server.metadata" (dict "root" $ "name" $name "clusterWide" true "annotations" $annotations) }}
spec:
  group: {{ $parts._1 }}
  version: {{ $parts._0 }}
  groupPriorityMinimum: 100
  versionPriority: 100
  service:
    name: {{ include "metrics-server.fullname" $ | quote }}
    namespace: {{ include "metrics-server.namespace" $ | quote }}
    port: {{ int $.Values.service.port }}
  {{- if $caBundle }}
  caBundle: {{ b64enc $caBundle }}
  {{- else if $skipVerification }}
  insecureSkipTLSVerify: true
  {{- end }}
{{- end }}
{{- end }}
