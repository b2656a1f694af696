apiVersion: v1
kind: Service
{{ include "metrics-server.metadata" (dict "root" . "labels" .Values.service.labels "annotations" .Values.service.annotations) }}
spec:
  type: {{ .Values.service.type | default "ClusterIP" }}
  {{- range $field := list "ipFamilyPolicy" "ipFamilies" }}
  {{- with index $.Values.service $field }}
  {{- toYaml (dict $field .) | nindent 2 }}
  {{- end }}
  {{- end }}
  selector:
    {{- include "metrics-server.selector" . | nindent 4 }}
  ports:
    - {name: https, port: {{ int .Values.service.port }}, targetPort: https, protocol: TCP, appProtocol: https}
