package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet/standin"
)

// measured is a Deployment of one pod, with an HPA that cannot scale it. Its two arguments are a node's name and the
// rest of the pod's spec.
const measured = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {nodeName: %s, %s}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 1
  metrics:
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}
    - {type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 50}}}
`

// podShape is a pod whose requests are hard to add up correctly.
type podShape struct {
	name, spec string
	// resize is a patch for the pod's resize subresource, or empty.
	resize string
	// These are the percentages that are expected of the request, and of the nearest limit.
	cpuOfRequest, memoryOfRequest int
	cpuOfLimit, memoryOfLimit     string
}

func podShapes() []podShape {
	const (
		resources = "resources: {requests: {cpu: 30m, memory: 70Mi}, limits: {cpu: 100m, memory: 100Mi}}"
		two       = "containers: [{name: app, image: a, " + resources +
			"}], initContainers: [%s{name: sidecar, image: a, restartPolicy: Always, " + resources + "}]"
		podLevel = "containers: [{name: app, image: a}, {name: sidecar, image: a}], " + resources
		overhead = ", runtimeClassName: sandboxed"
		resize   = `{"spec":{"containers":[{"name":"app","resources":{"requests":{"cpu":"%s"}}}]}}`
	)
	sidecar := fmt.Sprintf(two, "")
	withInit := fmt.Sprintf(two, "{name: setup, image: a, resources: {requests: {cpu: 1}}}, ")
	return []podShape{
		{
			name: "a sidecar and an init container", spec: withInit,
			cpuOfRequest: 53, cpuOfLimit: "21% (app)", memoryOfRequest: 42, memoryOfLimit: "50% (app)",
		},
		{
			name: "overhead", spec: sidecar + overhead,
			cpuOfRequest: 53, cpuOfLimit: "21% (app)", memoryOfRequest: 42, memoryOfLimit: "50% (app)",
		},
		{
			name: "a resize upwards", spec: sidecar, resize: fmt.Sprintf(resize, "90m"),
			cpuOfRequest: 26, cpuOfLimit: "21% (app)", memoryOfRequest: 42, memoryOfLimit: "50% (app)",
		},
		{
			name: "a resize downwards", spec: sidecar, resize: fmt.Sprintf(resize, "10m"),
			cpuOfRequest: 80, cpuOfLimit: "21% (app)", memoryOfRequest: 42, memoryOfLimit: "50% (app)",
		},
		{
			name: "pod-level resources", spec: podLevel,
			cpuOfRequest: 106, cpuOfLimit: "32% (whole pod)", memoryOfRequest: 85, memoryOfLimit: "60% (whole pod)",
		},
		{
			name: "pod-level resources and overhead", spec: podLevel + overhead,
			cpuOfRequest: 40, cpuOfLimit: "32% (whole pod)", memoryOfRequest: 60, memoryOfLimit: "60% (whole pod)",
		},
	}
}

// runShape runs the pod on a new node. It returns the node's name, and the kubectl flag for the pod's namespace.
func (e *environment) runShape(t *testing.T, shape podShape) (node, in string) {
	t.Helper()
	namespace := e.newNamespace(t)
	node, in = "for-"+namespace, "-n "+namespace+" "
	_, err := e.StandIn.AddNode(t.Context(), simkubelet.NodeSpec{Name: node})
	must.Succeed(t, err)
	// The HPA rounds these up to 21m and 11m.
	e.StandIn.SetLoad(namespace, labels.Set{"app": "web"}, standin.Load{
		Containers: usages{"app": {CPU: 0.0202, Memory: 50 * mi}, "sidecar": {CPU: 0.0102, Memory: 10 * mi}},
	})
	const class = "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: sandboxed}, handler: " +
		"a, overhead: {podFixed: {cpu: 50m, memory: 30Mi}}}"
	e.kubectl(t, class, "apply --server-side -f -")
	e.kubectl(t, fmt.Sprintf(measured, node, shape.spec), in+"apply -f -")
	must.Eventually(t, func(context.Context) error { return contains(e.kubectl(t, "", in+"get pods"), "Running") })
	return node, in
}

// resize starts a resize. It stays pending, because the simulated kubelet does not apply it.
func (e *environment) resize(t *testing.T, in, change string) {
	t.Helper()
	patch := in + "patch " + e.kubectl(t, "", in+"get pods -o name")
	// This is how a kubelet shows that it can resize.
	const status = `[{"op":"add","path":"/status/containerStatuses/0/resources","value":` +
		`{"requests":{"cpu":"30m","memory":"70Mi"},"limits":{"cpu":"100m","memory":"100Mi"}}}]`
	e.kubectl(t, "", patch+" --subresource=status --type=json --patch="+status)
	e.kubectl(t, "", patch+" --subresource=resize --patch="+change)
}

func TestRequestsAreThoseOfTheHPAAndTheScheduler(t *testing.T) {
	t.Parallel()
	e := extras(t)
	for _, shape := range podShapes() {
		t.Run(shape.name, func(t *testing.T) {
			t.Parallel()
			node, in := e.runShape(t, shape)
			if shape.resize != "" {
				e.resize(t, in, shape.resize)
			}
			want := fmt.Sprint(shape.cpuOfRequest, shape.memoryOfRequest)
			wantWide := fmt.Sprintf("%s %d%% %s %d%% %s",
				node, shape.cpuOfRequest, shape.cpuOfLimit, shape.memoryOfRequest, shape.memoryOfLimit)
			ofPlugin := func(view string) string {
				row := e.firstRow(t, view+" "+in)
				return fmt.Sprint(int(row.CPURequestPercent), int(row.MemoryRequestPercent))
			}
			must.Eventually(t, func(context.Context) error {
				return same(want, e.kubectl(t, "", in+"get hpa web -o jsonpath={.status..current.averageUtilization}"))
			})
			must.Eventually(t, func(context.Context) error {
				wide := strings.Join(rows(e.kubectl(t, "", in+"get podmetrics -o wide -l app=web")), "\n")
				return errors.Join(
					contains(wide, "NAME CPU MEMORY WINDOW NODE CPU/REQUEST CPU/LIMIT MEMORY/REQUEST MEMORY/LIMIT\n",
						wantWide),
					same(want, ofPlugin("pods")), same(want, ofPlugin("workloads")))
			})

			// kubectl 1.34 leaves pod-level resources out (kubernetes/kubectl#1807). The scheduler and quotas do not.
			if !strings.HasPrefix(shape.name, "pod-level") {
				must.Succeed(t, e.usageAgreesWithDescribe(t, node))
				return
			}
			e.kubectl(t, "", in+"create quota all --hard=requests.cpu=9,requests.memory=9Gi")
			row := e.firstRow(t, "nodes "+node)
			used := fmt.Sprintf(`{"requests.cpu":"%dm","requests.memory":"%dMi"}`,
				row.CPURequestMillicores, row.MemoryRequestBytes/mi)
			must.Eventually(t, func(context.Context) error {
				return same(used, e.kubectl(t, "", in+"get quota all -o jsonpath={.status.used}"))
			})
		})
	}
}
