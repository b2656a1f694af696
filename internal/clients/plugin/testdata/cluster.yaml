nodes:
  kind: NodeList
  apiVersion: v1
  items:
    - metadata: {name: a, labels: {pool: "1.30"}}
      status: &node
        allocatable: {cpu: 4, memory: 4Gi, pods: 110}
        conditions: [{type: Ready, status: "True"}]
    - {metadata: {name: b}, status: *node}

pods:
  kind: PodList
  apiVersion: v1
  items:
    - metadata: &web
        namespace: shop
        name: web-5d-a
        labels: {pod-template-hash: 5d}
        ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d, controller: true}]
      spec: &webSpec
        nodeName: a
        containers: [{name: app, resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {cpu: 500m, memory: 2Gi}}}]
        initContainers:
          - {name: setup, resources: {requests: {cpu: 1}}}
          - {name: proxy, restartPolicy: Always, resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 64Mi}}}
      status:
        phase: Running
        containerStatuses: &appRuns [{name: app, state: {running: {}}}]
        initContainerStatuses:
          - {name: setup, state: {terminated: {reason: Completed}}}
          - {name: proxy, state: {running: {}}, restartCount: 3, lastState: {terminated: {reason: OOMKilled}}}
    - metadata: {<<: *web, name: web-5d-b}
      spec: {<<: *webSpec, nodeName: b}
      status: &running {phase: Running, containerStatuses: *appRuns}
    - {metadata: {<<: *web, name: web-5d-c}, spec: *webSpec, status: *running}
    - metadata: {namespace: shop, name: migrating}
      spec:
        nodeName: a
        containers: [{name: app}]
        initContainers: [{name: migrate, resources: {requests: {cpu: 1}, limits: {cpu: 1}}}]
      status:
        phase: Pending
        containerStatuses: [{name: app, state: {waiting: {reason: PodInitializing}}}]
        initContainerStatuses: [{name: migrate, state: {running: {}}}]
    - metadata: {namespace: shop, name: shared}
      spec:
        nodeName: a
        containers: [{name: app}, {name: helper}]
        resources: {requests: {cpu: 100m, memory: 100Mi}, limits: {cpu: 200m, memory: 100Mi}}
      status: *running
    - metadata: {namespace: shop, name: crashing}
      spec: &plain {nodeName: a, containers: [{name: app}]}
      status:
        phase: Running
        containerStatuses:
          - name: app
            restartCount: 7
            state: {waiting: {reason: CrashLoopBackOff}}
            lastState: {terminated: {reason: OOMKilled}}
    - metadata: {namespace: shop, name: unplaced}
      spec: {containers: [{name: app}]}
      status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}
    - metadata: {namespace: shop, name: partial}
      spec: {nodeName: a, containers: [{name: app}, {name: helper}]}
      status: *running
    - metadata:
        namespace: shop
        name: replaced
        ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}]
      spec: *plain
      status: {<<: *running, startTime: "2026-01-01T00:01:00Z"}

metrics of nodes:
  kind: NodeMetricsList
  apiVersion: metrics.k8s.io/v1beta1
  items: [{metadata: {name: a}, usage: {cpu: 2, memory: 2Gi}}]

metrics of pods:
  kind: PodMetricsList
  apiVersion: metrics.k8s.io/v1beta1
  items:
    - metadata: {namespace: shop, name: web-5d-a}
      containers: [{name: app, usage: {cpu: 205m, memory: 100Mi}}, {name: proxy, usage: {cpu: 19500u, memory: 61Mi}}]
    - metadata: {namespace: shop, name: web-5d-c}
      containers: [{name: app, usage: {cpu: 90m, memory: 100Mi}}, {name: proxy, usage: {cpu: 10m, memory: 10Mi}}]
    - metadata: {namespace: shop, name: migrating}
      containers: [{name: migrate, usage: {cpu: 900m, memory: 10Mi}}]
    - metadata: {namespace: shop, name: shared}
      containers: [{name: app, usage: {cpu: 20m, memory: 50Mi}}, {name: helper, usage: {cpu: 10m, memory: 40Mi}}]
    - metadata: {namespace: shop, name: partial}
      containers: [{name: helper, usage: {cpu: 1m, memory: 1Mi}}]
    - metadata: {namespace: shop, name: replaced}
      timestamp: "2026-01-01T00:00:50Z"
      containers: [{name: app, usage: {cpu: 1m, memory: 1Mi}}]

metrics of nodes, absences:
  kind: UsageReport
  items: [{name: b, reason: kubelet_timeout}]

metrics of pods, absences:
  kind: UsageReport
  items: [{namespace: shop, name: web-5d-b, reason: kubelet_timeout}]
  explanations: {kubelet_timeout: "the kubelet's response timed out"}

metrics of pods, throttling:
  kind: UsageReport
  items:
    - {namespace: shop, name: web-5d-a, throttledRatio: 0.86, containers: [{name: app, throttledRatio: 0.86}]}
    - {namespace: shop, name: migrating, reason: not_reported, containers: [{name: migrate, reason: not_reported}]}
