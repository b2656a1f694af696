{{/* The Secret that holds the serving certificate; empty when the server makes its own. */}}
{{- define "metrics-server.tlsSecret" -}}
{{- if eq (include "metrics-server.tlsType" .) "helm" }}
{{- include "metrics-server.fullname" . }}
{{- else if eq (include "metrics-server.tlsType" .) "cert-manager" }}
{{- include "metrics-server.fullname" . }}-serving
{{- else if eq (include "metrics-server.tlsType" .) "existingSecret" }}
{{- required "tls.type=existingSecret needs tls.existingSecret.name" .Values.tls.existingSecret.name }}
{{- end }}
{{- end }}

{{- define "metrics-server.dnsNames" -}}
{{- $service := printf "%s.%s.svc" (include "metrics-server.fullname" .) (include "metrics-server.namespace" .) }}
{{- toYaml (list $service (printf "%s.%s" $service (.Values.tls.clusterDomain | default "cluster.local"))) }}
{{- end }}

{{/*
For tls.type=helm: cert, key and CAs in PEM, as YAML. It is kept in the
values so that the Secret, the Deployment and the APIServices get the same one.
*/}}
{{- define "metrics-server.helmCertificate" -}}
{{- if not .Values.tls.generated }}
{{- $installed := dict }}
{{- $trusted := "" }}
{{- if .Values.tls.helm.lookup }}
{{- $installed = (lookup "v1" "Secret" (include "metrics-server.namespace" .) (include "metrics-server.tlsSecret" .)).data | default dict }}
{{- $trusted = ((lookup "apiregistration.k8s.io/v1" "APIService" "" "v1beta1.metrics.k8s.io").spec).caBundle | default "" | b64dec }}
{{- end }}
{{- $cert := get $installed "tls.crt" | b64dec }}
{{- $key := get $installed "tls.key" | b64dec }}
{{- $caBundle := get $installed "ca.crt" | b64dec | default $cert }}
{{- if not (and $cert $key) }}
{{- $new := genSelfSignedCert (include "metrics-server.fullname" .) nil (include "metrics-server.dnsNames" . | fromYamlArray) (int .Values.tls.helm.certDurationDays) }}
{{- $cert = $new.Cert }}
{{- $key = $new.Key }}
{{- /* In a renewal, the old pods must stay trusted until they are gone. */}}
{{- $caBundle = print $cert (regexFind "(?s)-----BEGIN.*?-----END CERTIFICATE-----\n?" $trusted) }}
{{- end }}
{{- $_ := set .Values.tls "generated" (dict "cert" $cert "key" $key "caBundle" $caBundle) }}
{{- end }}
{{- toYaml .Values.tls.generated }}
{{- end }}

{{/* Not empty when cert-manager fills in the APIServices' caBundle. */}}
{{- define "metrics-server.caInjected" -}}
{{- if and (eq (include "metrics-server.tlsType" .) "cert-manager") .Values.tls.certManager.addInjectorAnnotations }}true{{ end }}
{{- end }}

{{/* The CAs in the server's own Secret, in base64; empty until a pod has filled that in. */}}
{{- define "metrics-server.storedCAs" -}}
{{- $secret := lookup "v1" "Secret" (include "metrics-server.namespace" .) (print (include "metrics-server.fullname" .) "-tls") }}
{{- get ($secret.data | default dict) "ca.crt" }}
{{- end }}

{{/*
Not empty if the release is to hold a copy of the caBundle that the server sets.

Only a release that was once verified in another way, or not at all, needs that. Helm applies once and never
retries, and it removes only the fields that the release holds. Without the copy, `helm rollback` to upstream would
leave the caBundle, and be refused. Such a release keeps the copy, since requests fail for a moment when it is dropped.
*/}}
{{- define "metrics-server.releaseHoldsBundle" -}}
{{- $selfManaged := eq (include "metrics-server.tlsType" .) "self-managed" }}
{{- $mayLookUp := ne (toString .Values.apiService.lookup) "false" }}
{{- if and $selfManaged $mayLookUp (not (include "metrics-server.skipsVerification" .)) }}
{{- with lookup "apiregistration.k8s.io/v1" "APIService" "" "v1beta1.metrics.k8s.io" }}
{{- $setBy := dig "metadata" "annotations" "metrics-server/ca-bundle" "" . }}
{{- /* 0.3.0 has no annotation, and holds a copy from its second revision on. */}}
{{- $firstUpgrade := and (eq $.Release.Revision 2) (not $setBy) (include "metrics-server.storedCAs" $) }}
{{- if or .spec.insecureSkipTLSVerify (and (ne $setBy "server") (not $firstUpgrade)) }}true{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Not empty while pods without the self-managed certificate may be behind an APIService that skips verification. */}}
{{- define "metrics-server.verificationMustWait" -}}
{{- if and .Values.apiService.create (eq (include "metrics-server.tlsType" .) "self-managed") }}
{{- if ((lookup "apiregistration.k8s.io/v1" "APIService" "" "v1beta1.metrics.k8s.io").spec).insecureSkipTLSVerify }}
{{- include "metrics-server.somePodLacks" (list . (include "metrics-server.tlsSecretFlag" .)) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Not empty if kube-apiserver is not to verify the server. Fails if it is to, and nothing gives it a CA. */}}
{{- define "metrics-server.skipsVerification" -}}
{{- $skip := .Values.apiService.insecureSkipTLSVerify }}
{{- if (.Values.migration).enabled }}true
{{- else if eq (include "metrics-server.tlsType" .) "self-managed" }}{{ include "metrics-server.verificationMustWait" . }}
{{- else if or (include "metrics-server.caBundle" .) (include "metrics-server.caInjected" .) }}
{{- else if or $skip (kindIs "invalid" $skip) }}true
{{- else if not (include "metrics-server.injectionAnnotated" .) }}
{{- fail "apiService.insecureSkipTLSVerify is false, but there is no CA, so every request would fail. Set tls.type=self-managed, or apiService.caBundle, or an annotation in apiService.annotations that has the CA injected" }}
{{- end }}
{{- end }}

{{- define "metrics-server.tlsSecretFlag" -}}
--tls-secret={{ include "metrics-server.namespace" . }}/{{ include "metrics-server.fullname" . }}-tls
{{- end }}

{{/* The PEM that kube-apiserver verifies the server against; empty if the chart knows none. */}}
{{- define "metrics-server.caBundle" -}}
{{- $given := .Values.apiService.caBundle | default "" }}
{{- if or (include "metrics-server.caInjected" .) (eq (include "metrics-server.tlsType" .) "self-managed") }}
{{- else if eq (include "metrics-server.tlsType" .) "helm" }}
{{- (include "metrics-server.helmCertificate" . | fromYaml).caBundle }}
{{- else if $given }}
{{- $pem := contains "-----BEGIN" $given | ternary $given (nospace $given | b64dec) }}
{{- if not (contains "-----BEGIN CERTIFICATE-----" $pem) }}{{ fail "apiService.caBundle holds no certificate, in PEM or in base64" }}{{ end }}
{{- $pem }}
{{- else if and (eq (include "metrics-server.tlsType" .) "existingSecret") .Values.tls.existingSecret.lookup }}
{{- $data := (lookup "v1" "Secret" (include "metrics-server.namespace" .) (include "metrics-server.tlsSecret" .)).data | default dict }}
{{- /* Trusting the certificate itself breaks at its renewal, so only when verification is demanded. */}}
{{- get $data "ca.crt" | default (eq (toString .Values.apiService.insecureSkipTLSVerify) "false" | ternary (get $data "tls.crt") "") | b64dec }}
{{- end }}
{{- end }}
