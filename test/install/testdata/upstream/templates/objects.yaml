{{- $selector := dict "app.kubernetes.io/name" .Chart.Name "app.kubernetes.io/instance" .Release.Name }}
{{- if .Values.asManifests }}{{ $selector = dict "k8s-app" "metrics-server" }}{{ end }}
{{- $injected := eq .Values.tls.type "cert-manager" }}
{{- $labels := toJson $selector }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: metrics-server, namespace: kube-system, labels: {{ $labels }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:metrics-server", labels: {{ $labels }}}
rules:
  - {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
  - {apiGroups: [""], resources: [pods, nodes], verbs: [get, list, watch]}
{{- range $binding, $role := dict "system:metrics-server" "system:metrics-server" "metrics-server:system:auth-delegator" "system:auth-delegator" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ quote $binding }}, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects: [{kind: ServiceAccount, name: metrics-server, namespace: kube-system}]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: metrics-server-auth-reader, namespace: kube-system, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, name: metrics-server, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ ternary "system:aggregated-metrics-reader" "system:metrics-server-aggregated-reader" .Values.asManifests | quote }}, labels: {{ $labels }}}
rules:
  - {apiGroups: [metrics.k8s.io], resources: [pods, nodes], verbs: [get, list, watch]}
---
apiVersion: v1
kind: Service
metadata: {name: metrics-server, namespace: kube-system, labels: {{ $labels }}}
spec:
  selector: {{ $labels }}
  ports: [{name: https, port: 443, targetPort: https, protocol: TCP}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: metrics-server, namespace: kube-system, labels: {{ $labels }}}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {{ $labels }}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      serviceAccountName: metrics-server
      containers:
        - name: metrics-server
          image: {{ .Values.image.repository }}{{ with .Values.image.tag }}:{{ . }}{{ end }}
          imagePullPolicy: IfNotPresent
          {{- $files := list "--tls-cert-file=/etc/metrics-server/tls/tls.crt" "--tls-private-key-file=/etc/metrics-server/tls/tls.key" }}
          args: {{ concat (list "--secure-port=10250") .Values.defaultArgs .Values.args (ternary $files list $injected) | toJson }}
          ports: [{name: https, containerPort: 10250, protocol: TCP}]
          readinessProbe: {{ toJson .Values.readinessProbe }}
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            {{- if $injected }}
            - {name: issued, mountPath: /etc/metrics-server/tls}
            {{- end }}
      volumes:
        - {name: scratch, emptyDir: {}}
        {{- if $injected }}
        - {name: issued, secret: {secretName: issued}}
        {{- end }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta1.metrics.k8s.io
  labels: {{ $labels }}
  {{- if $injected }}
  annotations: {cert-manager.io/inject-ca-from: kube-system/issued}
  {{- end }}
spec:
  group: metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: metrics-server, namespace: kube-system}
  {{- if not $injected }}
  insecureSkipTLSVerify: true
  {{- end }}
