{{- include "metrics-server.refuseDistribution" . }}
{{- $secret := include "metrics-server.tlsSecret" . }}
{{- $selector := include "metrics-server.selector" . | fromYaml }}
{{- $replicated := gt (int .Values.replicas) 1 }}
{{- $podAnnotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- if eq (include "metrics-server.tlsType" .) "helm" }}
{{- $_ := set $podAnnotations "metrics-server/certificate" ((include "metrics-server.helmCertificate" . | fromYaml).cert | sha256sum) }}
{{- end }}
{{- $annotations := dict "metrics-server/api-versions" "v1,v1beta1" }}
apiVersion: apps/v1
kind: Deployment
{{ include "metrics-server.metadata" (dict "root" . "annotations" (merge $annotations (.Values.deploymentAnnotations | default dict))) }}
spec:
  {{- range $field := list "replicas" "revisionHistoryLimit" }}
  {{- $count := index $.Values $field }}
  {{- if not (or (kindIs "invalid" $count) (eq (toString $count) "")) }}
  {{ $field }}: {{ int $count }}
  {{- end }}
  {{- end }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  minReadySeconds: 5
  strategy:
    {{- with .Values.updateStrategy }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    {{- /* On the host network, an old pod may hold the port on the only node that a new one could run on. */}}
    {{- $oldGoesFirst := or (not (empty .Values.hostNetwork.enabled)) $replicated }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ ternary 1 0 $oldGoesFirst }}}
    {{- end }}
  template:
    metadata:
      labels:
        {{- include "metrics-server.stringMap" (list .Values.commonLabels .Values.podLabels $selector) | nindent 8 }}
      {{- with $podAnnotations }}
      annotations:
        {{- include "metrics-server.stringMap" (list .) | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "metrics-server.serviceAccount" . | quote }}
      {{- range $field := list "priorityClassName" "schedulerName" "imagePullSecrets" "tolerations" "affinity" "dnsConfig" }}
      {{- with index $.Values $field }}
      {{- toYaml (dict $field .) | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- include "metrics-server.stringMap" (list .) | nindent 8 }}
      {{- end }}
      {{- if .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range .Values.topologySpreadConstraints }}
        {{- /* Without a selector a constraint would count no pods. */}}
        {{- list (hasKey . "labelSelector" | ternary . (set (deepCopy .) "labelSelector" (dict "matchLabels" $selector))) | toYaml | nindent 8 }}
        {{- end }}
      {{- else if and $replicated (not .Values.affinity) }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          matchLabelKeys: [pod-template-hash]
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {{ toJson $selector }}}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector: {matchLabels: {{ toJson $selector }}}
      {{- end }}
      {{- if .Values.hostNetwork.enabled }}
      hostNetwork: true
      {{- end }}
      {{- if kindIs "bool" .Values.hostUsers }}
      hostUsers: {{ .Values.hostUsers }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: metrics-server
          image: {{ include "metrics-server.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy | default "IfNotPresent" }}
          args:
            - --secure-port={{ include "metrics-server.port" . }}
            - --shutdown-delay-duration=10s
            {{- range .Values.defaultArgs }}
            - {{ quote . }}
            {{- end }}
            {{- if include "metrics-server.kubeletToken" . }}
            - --kubelet-service-account={{ include "metrics-server.namespace" . }}/{{ include "metrics-server.fullname" . }}-kubelet
            {{- end }}
            {{- if eq (include "metrics-server.tlsType" .) "self-managed" }}
            - {{ include "metrics-server.tlsSecretFlag" . }}
            {{- end }}
            {{- if (.Values.customMetrics).enabled }}
            - --enable-custom-metrics
            {{- end }}
            {{- if (.Values.ephemeralStorage).enabled }}
            - --enable-ephemeral-storage
            {{- end }}
            {{- if (.Values.externalMetrics).enabled }}
            - --enable-external-metrics
            {{- end }}
            {{- if (.Values.throttling).enabled }}
            - --enable-throttling
            {{- end }}
            {{- if (.Values.watch).enabled }}
            - --enable-watch
            {{- end }}
            {{- with .Values.resolution }}
            - {{ printf "--metric-resolution=%s" . | quote }}
            {{- end }}
            {{- if .Values.metrics.enabled }}
            - --authorization-always-allow-paths=/healthz,/livez,/readyz,/metrics
            {{- end }}
            {{- if ne (include "metrics-server.fullname" .) "metrics-server" }}
            - --lease-name={{ include "metrics-server.fullname" . }}
            - --tls-service-name={{ include "metrics-server.fullname" . }}
            {{- end }}
            {{- if $secret }}
            - --tls-cert-file=/etc/metrics-server/tls/tls.crt
            - --tls-private-key-file=/etc/metrics-server/tls/tls.key
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ include "metrics-server.port" . }}, protocol: TCP}
          {{- range $field := list "livenessProbe" "readinessProbe" "resources" "securityContext" }}
          {{- with index $.Values $field }}
          {{- toYaml (dict $field .) | nindent 10 }}
          {{- end }}
          {{- end }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $secret }}
            - {name: serving-certificate, mountPath: /etc/metrics-server/tls, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tmp
          {{- $tmp := dict }}
          {{- range $kind, $source := .Values.tmpVolume }}{{ if not (kindIs "invalid" $source) }}{{ $_ := set $tmp $kind $source }}{{ end }}{{ end }}
          {{- $tmp | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        {{- if $secret }}
        - name: serving-certificate
          secret: {secretName: {{ quote $secret }}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
