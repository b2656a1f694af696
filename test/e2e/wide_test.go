package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/metricsserver/metrics-server/test/simkubelet/standin"
)

// measured is a Deployment of one pod, under an HPA that only reads.
const measured = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {nodeName: spare, %s}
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

func TestPercentagesOfRequestsAreTheHPAs(t *testing.T) {
	t.Parallel()
	e := extras(t)
	const (
		resources = "resources: {requests: {cpu: 30m, memory: 70Mi}, limits: {cpu: 100m, memory: 100Mi}}"
		both      = "containers: [{name: app, image: a, " + resources + "}], initContainers: [{name: setup, image: a, resources: {requests: {cpu: 1}}}, " +
			"{name: sidecar, image: a, restartPolicy: Always, " + resources + "}]"
	)
	for name, c := range map[string]struct{ spec, resize, want string }{
		"a native sidecar":    {both, "", "53% 16% 42% 30%"},
		"pod-level resources": {"containers: [{name: app, image: a}, {name: sidecar, image: a}], " + resources, "", "106% 32% 85% 60%"},
		"a resize":            {both, `{"spec":{"containers":[{"name":"app","resources":{"requests":{"cpu":"90m"}}}]}}`, "26% 16% 42% 30%"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			namespace := e.newNamespace(t)
			in := "-n " + namespace + " "
			// The HPA rounds these up to 21m and 11m.
			e.StandIn.SetLoad(namespace, labels.Set{"app": "web"}, standin.Load{Containers: usages{"app": {CPU: 0.0202, Memory: 50 * mi}, "sidecar": {CPU: 0.0102, Memory: 10 * mi}}})
			e.kubectl(t, fmt.Sprintf(measured, c.spec), in+"apply -f -")
			wide := func() string {
				return strings.Join(rows(e.kubectl(t, "", in+"get podmetrics -o wide -l app=web")), "\n")
			}
			if c.resize != "" {
				eventually(t, func(context.Context) error { return contains(wide(), "53%") })
				patch := in + "patch " + e.kubectl(t, "", in+"get pods -o name")
				// This is how a kubelet shows that it can resize.
				e.kubectl(t, "", patch+` --subresource=status --type=json --patch=[{"op":"add","path":"/status/containerStatuses/0/resources","value":`+
					`{"requests":{"cpu":"30m","memory":"70Mi"},"limits":{"cpu":"100m","memory":"100Mi"}}}]`)
				e.kubectl(t, "", patch+" --subresource=resize --patch="+c.resize)
			}
			cells := strings.Fields(strings.ReplaceAll(c.want, "%", ""))
			eventually(t, func(context.Context) error {
				return errors.Join(
					contains(wide(), "NAME CPU MEMORY WINDOW NODE CPU/REQUEST CPU/LIMIT MEMORY/REQUEST MEMORY/LIMIT\n", "spare "+c.want),
					same(cells[0]+" "+cells[2], e.kubectl(t, "", in+"get hpa web -o jsonpath={.status..current.averageUtilization}")))
			})
		})
	}
}
