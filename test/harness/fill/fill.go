// Package fill puts objects into an inventory, for tests that have no kube-apiserver.
package fill

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
)

// Inventory replaces all nodes and pods, as complete lists would.
func Inventory(inv *inventory.Inventory, nodes []*corev1.Node, pods []*corev1.Pod) {
	// These lists cannot fail.
	_ = inv.ReplaceNodes(listOf(nodes))
	_ = inv.ReplacePods(listOf(pods))
}

func listOf[Object any](objects []*Object) inventory.Lister[Object] {
	return func(add func(*Object)) error {
		for _, object := range objects {
			add(object)
		}
		return nil
	}
}
