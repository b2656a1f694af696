# Values, and what each rendered object must then hold: JSONPath templates and
# their results. An absent field or object gives "". Every value of the chart
# must appear here or in withoutEffect.
withoutEffect: [addonResizer.enabled, rbac.pspEnabled]
# The tests of monitoring show the effects of these.
testedElsewhere: [serviceMonitor.tlsConfig, prometheusRule.alerts, dashboard.enabled, dashboard.namespace,
  dashboard.labels, dashboard.annotations]
cases:
  - name: image
    values:
      image: {reference: "", repository: registry.example.com/mine, tag: 20261225, pullPolicy: Always}
      imagePullSecrets: [{name: login}]
    want:
      Deployment/metrics-server:
        "{..image} {..imagePullPolicy} {..imagePullSecrets[*].name}": registry.example.com/mine:20261225 Always login

  - name: a reference wins over upstream's image
    values:
      image: {reference: registry.example.com/mine:v1, repository: mirror.example.com/metrics-server/metrics-server, tag: v0.8.0}
    want:
      Deployment/metrics-server: {"{..image}": "registry.example.com/mine:v1"}

  - name: nameOverride
    values: {nameOverride: usage}
    want:
      Deployment/metrics-server-usage:
        "{.spec.selector.matchLabels}": '{"app.kubernetes.io/instance":"metrics-server","app.kubernetes.io/name":"usage"}'

  - name: fullnameOverride and namespaceOverride
    values: {fullnameOverride: usage, namespaceOverride: default}
    want:
      Deployment/usage: {"{.metadata.namespace} {..serviceAccountName}": default usage}
      APIService/v1.metrics.k8s.io: {"{.spec.service.namespace}/{.spec.service.name}": default/usage}
      RoleBinding/usage-auth-reader: {"{.metadata.namespace} {.subjects[0].namespace}": kube-system default}

  - name: labels and annotations
    values:
      commonLabels: {team: 12345678}
      podLabels: {tier: system, app.kubernetes.io/name: not-the-selector}
      podAnnotations: {evict: true}
      deploymentAnnotations: {owner: me}
    want:
      ClusterRole/system:metrics-server: {"{.metadata.labels.team}": "12345678"}
      Deployment/metrics-server:
        "{.metadata.annotations.owner}": me
        "{.spec.template.metadata.annotations}": '{"evict":"true"}'
        '{.spec.template.metadata.labels.tier} {.spec.template.metadata.labels.app\.kubernetes\.io/name}': system metrics-server

  - name: access
    values:
      serviceAccount: {name: mine, annotations: {role: reader}, secrets: [{name: token}]}
      apiService:
        annotations: {owner: me}
        caBundle: "-----BEGIN CERTIFICATE-----"
    want:
      ServiceAccount/mine: {"{.metadata.annotations.role} {.secrets[0].name}": reader token}
      ClusterRoleBinding/system:metrics-server: {"{.subjects[0].name}": mine}
      Deployment/metrics-server: {"{..serviceAccountName}": mine}
      APIService/v1beta1.metrics.k8s.io:
        "{.metadata.annotations.owner} {.spec.caBundle}{.spec.insecureSkipTLSVerify}": me LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0t

  - name: a caBundle in base64
    values:
      apiService: {caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0t}
    want:
      APIService/v1.metrics.k8s.io: {"{.spec.caBundle}": LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0t}

  - name: verification by a CA that is injected
    values:
      apiService: {insecureSkipTLSVerify: false, annotations: {service.beta.openshift.io/inject-cabundle: true}}
    want:
      APIService/v1.metrics.k8s.io: {"{.spec.version}{.spec.insecureSkipTLSVerify}": v1}

  - name: nothing created
    values:
      serviceAccount: {create: false}
      rbac: {create: false}
      apiService: {create: false}
    want:
      Deployment/metrics-server: {"{..serviceAccountName}": default}
      ServiceAccount/default: {"{.kind}": ""}
      ClusterRole/system:metrics-server: {"{.kind}": ""}
      APIService/v1beta1.metrics.k8s.io: {"{.kind}": ""}

  - name: process
    values:
      defaultArgs: [--cert-dir=/tmp]
      args: [-l, "zone in (a, b)"]
      metrics: {enabled: true}
      containerPort: 4443
      hostNetwork: {enabled: true}
      hostUsers: true
      podSecurityContext: {fsGroup: 2000}
      securityContext: {runAsUser: null}
      resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 2Gi}}
      livenessProbe: {initialDelaySeconds: 7}
      readinessProbe: {periodSeconds: 9}
    want:
      Deployment/metrics-server:
        "{..args}": '["--secure-port=4443","--shutdown-delay-duration=10s","--cert-dir=/tmp","--kubelet-service-account=kube-system/metrics-server-kubelet","--tls-secret=kube-system/metrics-server-tls","--authorization-always-allow-paths=/healthz,/livez,/readyz,/metrics","-l","zone in (a, b)"]'
        "{..containerPort} {..hostNetwork} {..hostUsers} {..fsGroup} {..runAsNonRoot}{..runAsUser}": 4443 true true 2000 true
        "{..resources}": '{"limits":{"memory":"2Gi"},"requests":{"cpu":1,"memory":"1Gi"}}'
        "{..livenessProbe.initialDelaySeconds} {..readinessProbe.periodSeconds} {..readinessProbe.httpGet.path}": 7 9 /readyz

  - name: the host network gets a port and a strategy that work
    values: {hostNetwork: {enabled: true}, networkPolicy: {enabled: true}}
    want:
      Deployment/metrics-server: {"{..args[0]} {..containerPort} {..maxUnavailable}": --secure-port=4443 4443 1}
      NetworkPolicy/metrics-server: {"{.spec.ingress..port}": "4443"}

  - name: variables and IP families
    values:
      extraEnv: [{name: GOMAXPROCS, value: "2"}]
      service: {ipFamilyPolicy: PreferDualStack, ipFamilies: [IPv4]}
    want:
      Deployment/metrics-server: {"{..env[-1:].name}={..env[-1:].value}": GOMAXPROCS=2}
      Service/metrics-server: {"{.spec.ipFamilyPolicy} {.spec.ipFamilies[*]}": PreferDualStack IPv4}

  - name: migration
    values: {migration: {enabled: true}}
    want:
      APIService/v1.metrics.k8s.io: {"{.kind}": ""}
      APIService/v1beta1.metrics.k8s.io: {"{.spec.insecureSkipTLSVerify}": "true"}

  - name: extras
    values:
      defaultArgs: []
      customMetrics: {enabled: true}
      ephemeralStorage: {enabled: true}
      throttling: {enabled: true}
      watch: {enabled: true}
    want:
      Deployment/metrics-server: {"{..args[4:]}": --enable-custom-metrics --enable-ephemeral-storage --enable-throttling --enable-watch}
      APIService/v1beta2.custom.metrics.k8s.io: {"{.spec.group}/{.spec.version}": custom.metrics.k8s.io/v1beta2}

  - name: a resolution, between the usual flags and the user's
    values: {defaultArgs: [--metric-resolution=15s], resolution: 5s, args: [--v=2]}
    want:
      Deployment/metrics-server: {"{..args[2]} {..args[-2:]}": --metric-resolution=15s --metric-resolution=5s --v=2}

  - name: rollout
    values:
      replicas: 3
      revisionHistoryLimit: 4
      updateStrategy: {type: Recreate}
      podDisruptionBudget: {enabled: true, minAvailable: 50%, unhealthyPodEvictionPolicy: AlwaysAllow}
    want:
      Deployment/metrics-server: {"{.spec.replicas} {.spec.revisionHistoryLimit} {.spec.strategy}": '3 4 {"type":"Recreate"}'}
      PodDisruptionBudget/metrics-server: {"{..minAvailable} {..unhealthyPodEvictionPolicy}{..maxUnavailable}": 50% AlwaysAllow}

  - name: zero and false are not unset
    values:
      replicas: 0
      revisionHistoryLimit: 0
      hostUsers: false
      podDisruptionBudget: {enabled: true, maxUnavailable: 0}
    want:
      Deployment/metrics-server: {"{.spec.replicas} {.spec.revisionHistoryLimit} {..hostUsers}": 0 0 false}
      PodDisruptionBudget/metrics-server: {"{..maxUnavailable}": "0"}

  - name: placement
    values:
      priorityClassName: high
      nodeSelector: {pool: system}
      tolerations: [{key: dedicated, operator: Exists}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack}]
      topologySpreadConstraints: [{topologyKey: row, maxSkew: 2, whenUnsatisfiable: ScheduleAnyway}]
      schedulerName: mine
      dnsConfig: {searches: [example.com]}
    want:
      Deployment/metrics-server:
        "{..priorityClassName} {..nodeSelector.pool} {..tolerations[0].key} {..schedulerName} {..searches[0]}": high system dedicated mine example.com
        "{..podAntiAffinity..topologyKey} {..topologySpreadConstraints[*].topologyKey}": rack row
        '{..topologySpreadConstraints[0].labelSelector.matchLabels.app\.kubernetes\.io/name}': metrics-server

  - name: volumes and service
    values:
      tmpVolume: {emptyDir: null, persistentVolumeClaim: {claimName: scratch}}
      extraVolumes: [{name: ca, configMap: {name: ca}}]
      extraVolumeMounts: [{name: ca, mountPath: /ca}]
      service: {type: NodePort, port: 8443, annotations: {owner: me}, labels: {tier: system}}
    want:
      Deployment/metrics-server:
        "{..volumes}": '[{"name":"tmp","persistentVolumeClaim":{"claimName":"scratch"}},{"configMap":{"name":"ca"},"name":"ca"}]'
        "{..mountPath}": /tmp /ca
      Service/metrics-server: {"{.spec.type} {..port} {..annotations.owner} {..labels.tier}": NodePort 8443 me system}
      APIService/v1.metrics.k8s.io: {"{..port}": "8443"}

  - name: monitoring
    values:
      serviceMonitor:
        enabled: true
        additionalLabels: {release: prometheus}
        interval: 30s
        scrapeTimeout: 5s
        metricRelabelings: [{action: drop}]
        relabelings: [{action: keep}]
      prometheusRule: {enabled: true, additionalLabels: {release: rules}}
    want:
      ServiceMonitor/metrics-server:
        "{..labels.release} {..interval} {..scrapeTimeout} {..metricRelabelings[0].action} {..relabelings[0].action}": prometheus 30s 5s drop keep
        "{..bearerTokenFile}": /var/run/secrets/kubernetes.io/serviceaccount/token
      PrometheusRule/metrics-server:
        "{.metadata.labels.release} {..rules[0].alert}": rules MetricsServerDown

  - name: a ServiceMonitor needs metrics.enabled, as in upstream's chart
    values: {serviceMonitor: {enabled: true}}
    want:
      ServiceMonitor/metrics-server: {"{.kind}": ""}

  - name: or a token
    values: {serviceMonitor: {enabled: true, withToken: true}}
    want:
      ServiceMonitor/metrics-server:
        "{..jobLabel} {..bearerTokenFile}": app.kubernetes.io/instance /var/run/secrets/kubernetes.io/serviceaccount/token

  - name: no test
    values: {tests: {enabled: false}}
    want:
      Pod/metrics-server-test: {"{.kind}": ""}

  - name: network policy
    values:
      containerPort: 4443
      networkPolicy:
        enabled: true
        ingressFrom: [{ipBlock: {cidr: 10.1.0.0/16}}]
        egressTo: [{ipBlock: {cidr: 10.2.0.0/16}}]
        egressPorts: [8443]
    want:
      NetworkPolicy/metrics-server:
        "{.spec.ingress..cidr} {.spec.ingress..port}": 10.1.0.0/16 4443
        "{.spec.egress..cidr} {.spec.egress..port}": 10.2.0.0/16 8443 53 53

  - name: cert-manager with the user's issuer
    values:
      tls:
        type: cert-manager
        clusterDomain: example.com
        certManager:
          addInjectorAnnotations: false
          existingIssuer: {enabled: true, kind: ClusterIssuer, name: company}
          duration: 48h
          renewBefore: 12h
          annotations: {owner: me}
          labels: {tier: system}
    want:
      Certificate/metrics-server-serving:
        "{..issuerRef.kind} {..issuerRef.name} {..duration} {..renewBefore} {..annotations.owner} {..labels.tier}": ClusterIssuer company 48h 12h me system
        "{..dnsNames[1]}": metrics-server.kube-system.svc.example.com
      Issuer/metrics-server-authority: {"{.kind}": ""}
      APIService/v1.metrics.k8s.io: {'{.metadata.annotations.cert-manager\.io/inject-ca-from}{.spec.insecureSkipTLSVerify}': "true"}

  # The tests of certificates show the effects of these in a cluster.
  - name: no copy of the caBundle
    values: {apiService: {lookup: false}}
    want:
      APIService/v1.metrics.k8s.io: {"{.metadata.annotations.metrics-server/ca-bundle}": server}
  - name: helm
    values:
      tls: {type: helm, helm: {certDurationDays: 30, lookup: false}}
    want:
      Deployment/metrics-server: {"{..secretName}": metrics-server}
  - name: existingSecret
    values:
      tls: {type: existingSecret, existingSecret: {name: mine, lookup: false}}
    want:
      Deployment/metrics-server: {"{..secretName}": mine}
  - name: self-managed, and a token for kubelets, under other names
    values: {fullnameOverride: usage, namespaceOverride: default, tls: {type: self-managed}, kubeletToken: {enabled: true}}
    want:
      Deployment/usage:
        "{..args[-4:]}": --kubelet-service-account=default/usage-kubelet --tls-secret=default/usage-tls --lease-name=usage --tls-service-name=usage
      Role/usage-tls: {"{..resourceNames[*]}": usage-tls}
      Role/usage-kubelet-token: {"{..resourceNames}": '["usage-kubelet"]'}
      APIService/v1.metrics.k8s.io: {"{.spec.caBundle}{.spec.insecureSkipTLSVerify}": ""}
  - name: external metrics
    values: {externalMetrics: {enabled: true}}
    want:
      Deployment/metrics-server: {"{..args[-1:]}": --enable-external-metrics}
      APIService/v1beta1.external.metrics.k8s.io: {"{.spec.group}": external.metrics.k8s.io}
