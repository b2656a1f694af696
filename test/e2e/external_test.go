package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	externalclient "k8s.io/metrics/pkg/client/external_metrics"

	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
)

func (e *environment) markNotReady(t *testing.T, node string) {
	t.Helper()
	e.kubectl(t, "", "patch node "+node+
		` --subresource=status --patch={"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`)
}

// checkAPoolThatChanges adds a node and then breaks it without deleting it, as can happen under a cluster autoscaler.
// Every query must succeed. It asks for a rate, which a new node does not have until its second sample.
func (e *environment) checkAPoolThatChanges(t *testing.T, client externalclient.ExternalMetricsClient) {
	t.Helper()
	awaitMembers := func(want int) {
		must.Eventually(t, func(context.Context) error {
			list, err := client.NamespacedMetrics("shop").List("node_network_receive_bytes_per_second",
				labels.Set{"pool": "batch"}.AsSelector())
			must.Succeed(t, err)
			return same(want, len(list.Items))
		})
	}
	const name = "scaled"
	node, err := e.StandIn.AddNode(t.Context(), simkubelet.NodeSpec{Name: name})
	must.Succeed(t, err)
	e.kubectl(t, "", "label node "+name+" pool=batch")
	awaitMembers(2)
	node.SetFault(simkubelet.Down)
	e.markNotReady(t, name)
	awaitMembers(1)
}

func TestHPAScalesOnANodePoolAndHoldsWhileANodeIsMissing(t *testing.T) {
	t.Parallel()
	e := pool(t)
	e.kubectl(t, "", "label nodes node-a node-b pool=batch")
	namespace := e.newNamespace(t)
	e.deploy(t, namespace, scaling{manifest: "../../docs/examples/hpa-node-pool.yaml"})
	hpaHas := func(parts ...string) func(context.Context) error {
		const status = "replicas={.status.currentReplicas}/{.status.desiredReplicas},{.status.conditions[*].message}"
		return func(context.Context) error {
			return contains(e.kubectl(t, "", "-n "+namespace+" get hpa web -o jsonpath="+status), parts...)
		}
	}
	// The pool uses 2,285m, and the HPA wants a replica for each core.
	must.Eventually(t, hpaHas("replicas=3/3"))

	// The sum of node-a alone would call for one replica.
	e.Fleet.Node("node-b").SetFault(simkubelet.Down)
	must.Eventually(t,
		hpaHas("replicas=3/3", `1 of the 2 selected nodes lack it, such as "node-b" [kubelet_unreachable]`))
	e.markNotReady(t, "node-b")
	must.Eventually(t, hpaHas("replicas=1/1"))

	client, err := externalclient.NewForConfig(e.Config)
	must.Succeed(t, err)
	e.checkAPoolThatChanges(t, client)
	for name, want := range customMetrics() {
		if metric, ofNodes := strings.CutPrefix(name, "nodes/"); ofNodes && !strings.HasPrefix(metric, "network_") {
			must.Eventually(t, func(context.Context) error {
				list, err := client.NamespacedMetrics("shop").List("node_"+metric,
					labels.Set{"zone": "east"}.AsSelector())
				if err != nil || len(list.Items) != 1 {
					return fmt.Errorf("%s: got %v and %w", metric, list, err)
				}
				return same(values{metric: want}, values{metric: list.Items[0].Value.AsApproximateFloat64()},
					cmpopts.EquateApprox(0.001, 0))
			})
		}
	}

	// No default role may read external metrics, and their API does not block the deletion of a namespace.
	e.kubectl(t, "", "-n shop create rolebinding tenant --clusterrole=admin --user=tenant")
	tenant, err := e.NewUser("tenant")
	must.Succeed(t, err)
	client, err = externalclient.NewForConfig(tenant.Config)
	must.Succeed(t, err)
	_, err = client.NamespacedMetrics("shop").List("node_cpu_usage_cores", labels.Everything())
	must.Succeed(t, refused(err, apierrors.IsForbidden))
	e.kubectl(t, "", "delete namespace "+namespace+" --timeout="+must.Patience.String())

	must.Succeed(t, contains(e.kubectl(t, "", "api-resources --api-group=external.metrics.k8s.io"),
		"node_memory_allocatable_ratio"))
	for _, path := range []string{"/openapi/v2", "/openapi/v3/apis/external.metrics.k8s.io/v1beta1"} {
		must.Eventually(t, func(ctx context.Context) error {
			document, err := e.get(path).SetHeader("Accept", "application/json").DoRaw(ctx)
			return errors.Join(err,
				same(true, contains(document, "external.metrics.k8s.io/v1beta1/namespaces/{namespace}/{resource}",
					"metricLabels") == nil))
		})
	}
}
