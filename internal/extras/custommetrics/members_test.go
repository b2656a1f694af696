package custommetrics

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/test/harness/fill"
)

func TestANodeIsAwaitedOnlyForAWhile(t *testing.T) {
	nodes, m := inventory.New(inventory.Options{}), newMembers([]string{"cpu", "network"})
	onlyCPU := func(_ *inventory.Node, metric string) bool { return metric == "cpu" }
	nodes.OnNode(func(name string) { m.update(name, nodes, onlyCPU) })
	node := &corev1.Node{
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	node.Name = "old"
	fill.Inventory(nodes, []*corev1.Node{node}, nil)
	node.Name = "new"
	nodes.SetNode(node)
	if m.isJoining("old", "network") || m.isJoining("new", "cpu") || !m.isJoining("new", "network") {
		t.Errorf("got %+v and %+v", m.ready["old"], m.ready["new"])
	}
	m.ready["new"].since = m.ready["new"].since.Add(-timeToJoin - 1)
	m.update("new", nodes, onlyCPU)
	if m.isJoining("new", "network") {
		t.Error("a node that never gives a value lowers the sum for good")
	}
}
