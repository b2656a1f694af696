{{- if eq (include "metrics-server.tlsType" .) "helm" }}
{{- $generated := include "metrics-server.helmCertificate" . | fromYaml }}
apiVersion: v1
kind: Secret
{{ include "metrics-server.metadata" (dict "root" .) }}
{{- /* A Secret's type cannot change in an upgrade. */}}
type: {{ (and .Values.tls.helm.lookup (lookup "v1" "Secret" (include "metrics-server.namespace" .) (include "metrics-server.tlsSecret" .)).type) | default "Opaque" }}
data:
  tls.crt: {{ b64enc $generated.cert }}
  tls.key: {{ b64enc $generated.key }}
  ca.crt: {{ b64enc $generated.caBundle }}
{{- else if eq (include "metrics-server.tlsType" .) "cert-manager" }}
{{- $settings := .Values.tls.certManager }}
{{- $name := include "metrics-server.fullname" . }}
{{- $metadata := dict "root" . "labels" $settings.labels "annotations" $settings.annotations }}
{{- if not $settings.existingIssuer.enabled }}
# A long-lived CA, so that a renewal leaves the APIServices' caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "metrics-server.metadata" (set $metadata "suffix" "-self-signed") }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "metrics-server.metadata" (set $metadata "suffix" "-authority") }}
spec:
  isCA: true
  commonName: metrics-server-authority
  duration: 87600h
  secretName: {{ $name }}-authority
  issuerRef: {kind: Issuer, name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "metrics-server.metadata" (set $metadata "suffix" "-authority") }}
spec:
  ca: {secretName: {{ $name }}-authority}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "metrics-server.metadata" (set $metadata "suffix" "-serving") }}
spec:
  dnsNames:
    {{- include "metrics-server.dnsNames" . | nindent 4 }}
  usages: [server auth, digital signature, key encipherment]
  secretName: {{ include "metrics-server.tlsSecret" . }}
  {{- with $settings.duration }}
  duration: {{ quote . }}
  {{- end }}
  {{- with $settings.renewBefore }}
  renewBefore: {{ quote . }}
  {{- end }}
  issuerRef:
    {{- if $settings.existingIssuer.enabled }}
    kind: {{ $settings.existingIssuer.kind | quote }}
    name: {{ required "tls.certManager.existingIssuer.enabled needs tls.certManager.existingIssuer.name" $settings.existingIssuer.name | quote }}
    {{- else }}
    kind: Issuer
    name: {{ $name }}-authority
    {{- end }}
{{- end }}
