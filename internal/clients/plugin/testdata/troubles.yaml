# A cluster with long names, and one workload for each case of sizing.
nodes:
  kind: NodeList
  apiVersion: v1
  items:
    - metadata: {name: ip-10-200-113-207.eu-central-1.compute.internal}
      spec: {unschedulable: true}
      status: {allocatable: {cpu: 2, memory: 16Gi, pods: 110}}

pods:
  kind: PodList
  apiVersion: v1
  items:
    - metadata: &oversized
        namespace: payments-prod
        name: oversized-7d76c67b4c-2kjph
        labels: {pod-template-hash: 7d76c67b4c}
        ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: oversized-7d76c67b4c, controller: true}]
      spec: &large
        nodeName: &node ip-10-200-113-207.eu-central-1.compute.internal
        containers: [{name: app, resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 2Gi}}}]
      status: &running {phase: Running, containerStatuses: [{name: app, state: {running: {}}}]}
    - {metadata: {<<: *oversized, name: oversized-7d76c67b4c-b8xq4}, spec: *large, status: *running}
    - {metadata: {<<: *oversized, name: oversized-7d76c67b4c-young}, spec: *large, status: *running}
    - metadata: {<<: *oversized, name: oversized-7d76c67b4c-waits}
      spec: {containers: [{name: app, resources: {requests: {cpu: 16, memory: 1Gi}, limits: {memory: 2Gi}}}]}
      status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}
    - metadata: {namespace: payments-prod, name: undersized}
      spec: {nodeName: *node, containers: [{name: app, resources: {requests: {cpu: 10m, memory: 50Mi}}}]}
      status: *running
    - metadata:
        namespace: payments-prod
        name: killed-0
        ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: killed, controller: true}]
      spec:
        nodeName: *node
        containers:
          - {name: app, resources: {requests: {memory: 200Mi}, limits: {memory: 200Mi}}}
          - {name: istio-proxy, resources: {limits: {memory: 1Gi}}}
      status:
        phase: Running
        containerStatuses:
          - name: app
            restartCount: 12
            state: {waiting: {reason: CrashLoopBackOff}}
            lastState: {terminated: {reason: OOMKilled}}
          - {name: istio-proxy, state: {running: {}}}
    - metadata: {namespace: payments-prod, name: throttled}
      spec: &limited {nodeName: *node, containers: [{name: app, resources: {requests: {cpu: 200m}, limits: {cpu: 200m}}}]}
      status: *running
    - {metadata: {namespace: payments-prod, name: unmeasured}, spec: *limited, status: *running}
    - {metadata: {namespace: payments-prod, name: unthrottled}, spec: *limited, status: *running}
    - metadata: {namespace: payments-prod, name: far-below-limit}
      spec: {nodeName: *node, containers: [{name: app, resources: {requests: {cpu: 2}, limits: {cpu: 2}}}]}
      status: *running
    - metadata: {namespace: payments-prod, name: pod-limit}
      spec: {nodeName: *node, containers: [{name: app, resources: {requests: {cpu: 200m}}}], resources: {limits: {cpu: 1}}}
      status: *running
    - metadata: {namespace: payments-prod, name: pod-level}
      spec: {nodeName: *node, containers: [{name: app}], resources: {requests: {cpu: 100m}}}
      status: *running
    - metadata: {namespace: payments-prod, name: resizing}
      spec: {nodeName: *node, containers: [{name: app, resources: {limits: {memory: 400Mi}}}]}
      status:
        phase: Running
        containerStatuses: [{name: app, state: {running: {}}, resources: {limits: {memory: 100Mi}}}]
    - metadata: {namespace: payments-prod, name: with-claim}
      spec: &plain {nodeName: *node, containers: [{name: app}]}
      status:
        <<: *running
        nodeAllocatableResourceClaimStatuses: [{resourceClaimName: cores, mapping: [{name: cpu, quantity: 250m}]}]
    - metadata: &nightly
        namespace: payments-prod
        name: nightly-29453760-abcde
        creationTimestamp: "2026-01-01T00:00:01Z"
        ownerReferences: [{apiVersion: batch/v1, kind: Job, name: nightly-29453760, controller: true}]
      spec: *plain
      status: *running
    - metadata:
        <<: *nightly
        name: nightly-29452320-fghij
        ownerReferences: [{apiVersion: batch/v1, kind: Job, name: nightly-29452320, controller: true}]
      spec: *plain
      status: *running
    - metadata:
        <<: *nightly
        name: migrate-20260101-klmno
        ownerReferences: [{apiVersion: batch/v1, kind: Job, name: migrate-20260101, controller: true}]
      spec: *plain
      status: *running

horizontalpodautoscalers:
  kind: HorizontalPodAutoscalerList
  apiVersion: autoscaling/v2
  items:
    - metadata: {namespace: payments-prod, name: web}
      spec:
        scaleTargetRef: {kind: Deployment, name: oversized}
        metrics:
          - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}
          - {type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}

v1: {}

verticalpodautoscalers:
  items:
    - metadata: {namespace: payments-prod, name: only-advises}
      spec: {targetRef: {kind: Deployment, name: oversized}, updatePolicy: {updateMode: "Off"}}
    - metadata: {namespace: payments-prod, name: db}
      spec:
        targetRef: {kind: StatefulSet, name: killed}
        resourcePolicy:
          containerPolicies: [{containerName: istio-proxy, controlledResources: [cpu]}, {containerName: "*", mode: "Off"}]

metrics of nodes:
  kind: NodeMetricsList
  apiVersion: metrics.k8s.io/v1beta1
  items: [{metadata: {name: *node}, usage: {cpu: 1, memory: 2Gi}}]

metrics of pods:
  kind: PodMetricsList
  apiVersion: metrics.k8s.io/v1beta1
  items:
    - metadata: {namespace: payments-prod, name: oversized-7d76c67b4c-2kjph}
      containers: &app [{name: app, usage: {cpu: 50m, memory: 90Mi}}]
    - {metadata: {namespace: payments-prod, name: oversized-7d76c67b4c-b8xq4}, containers: *app}
    - {metadata: {namespace: payments-prod, name: oversized-7d76c67b4c-young}, containers: *app}
    - {metadata: {namespace: payments-prod, name: throttled}, containers: *app}
    - {metadata: {namespace: payments-prod, name: resizing}, containers: *app}
    - metadata: {namespace: payments-prod, name: killed-0}
      containers: [{name: istio-proxy, usage: {cpu: 1m, memory: 20Mi}}]

metrics of pods, throttling:
  kind: UsageReport
  items:
    - {namespace: payments-prod, name: throttled, throttledRatio: 0.6, containers: [{name: app, throttledRatio: 0.6}]}
    - {namespace: payments-prod, name: unthrottled, throttledRatio: 0, containers: [{name: app, throttledRatio: 0}]}

metrics of pods, sizing:
  kind: UsageReport
  items:
    - namespace: payments-prod
      name: oversized-7d76c67b4c-2kjph
      containers:
        - {name: app, observed: {seconds: 259200, p95NanoCores: 80000000, meanNanoCores: 40000000, peakBytes: 104857600}}
    - namespace: payments-prod
      name: oversized-7d76c67b4c-b8xq4
      containers: [{name: app, observed: {seconds: 7200, p95NanoCores: 100000000, peakBytes: 104857600}}]
    # It is in its start-up spike.
    - namespace: payments-prod
      name: oversized-7d76c67b4c-young
      containers: [{name: app, observed: {seconds: 60, p95NanoCores: 900000000, peakBytes: 209715200}}]
    - namespace: payments-prod
      name: undersized
      containers: [{name: app, observed: {seconds: 7200, p95NanoCores: 300000000, peakBytes: 104857600}}]
    - namespace: payments-prod
      name: killed-0
      containers:
        - {name: app, observed: &idle {seconds: 259200, p95NanoCores: 1000, peakBytes: 10485760}}
        - {name: istio-proxy, observed: *idle}
    - namespace: payments-prod
      name: throttled
      containers: &bursty [{name: app, observed: {seconds: 259200, p95NanoCores: 80000000, peakBytes: 10485760}}]
    - {namespace: payments-prod, name: unmeasured, containers: *bursty}
    - {namespace: payments-prod, name: unthrottled, containers: *bursty}
    - {namespace: payments-prod, name: far-below-limit, containers: *bursty}
    - {namespace: payments-prod, name: pod-limit, containers: *bursty}
    - {namespace: payments-prod, name: pod-level, containers: *bursty}
    - namespace: payments-prod
      name: resizing
      containers: [{name: app, observed: {seconds: 3599, p95NanoCores: 50000000, peakBytes: 94371840}}]

metrics of pods, volumes:
  kind: UsageReport
  explanations: {no_volume_stats: the kubelet gives no usage for the volume}
  items:
    - namespace: payments-prod
      name: killed-0
      node: *node
      volumes:
        - {name: shared, reason: no_volume_stats}
        - {name: block, reason: no_volume_stats}
        - name: data-killed-0
          filesystem: {capacityBytes: 104857600, usedBytes: 94371840, availableBytes: 5242880, inodes: 100, inodesUsed: 1}
    - namespace: payments-prod
      name: oversized-7d76c67b4c-2kjph
      node: *node
      volumes:
        - name: shared
          filesystem: {capacityBytes: 104857600, usedBytes: 1048576, availableBytes: 103809024, inodes: 100, inodesUsed: 99}

metrics of nodes, volumes:
  kind: UsageReport
  items:
    - name: *node
      volumes: [{name: nodefs, filesystem: {capacityBytes: 104857600, usedBytes: 52428800, availableBytes: 52428800}}]
