package usage

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/metrics/pkg/apis/metrics"
)

// List holds what a NodeMetricsList or PodMetricsList does, in a tenth of the memory.
type List struct {
	metav1.TypeMeta
	metav1.ListMeta
	OfNodes bool
	Items   []*Item

	// Items and their usages are stored in these blocks, so that many share one allocation.
	itemBlock  []Item
	usageBlock []Usage
}

// ListKind returns the kind of a list of nodes' or of pods' metrics.
func ListKind(ofNodes bool) string {
	if ofNodes {
		return "NodeMetricsList"
	}
	return "PodMetricsList"
}

// Append adds a copy of item.
func (l *List) Append(item *Item) {
	blockSize := min(max(len(l.Items), 32), 1024)
	if len(l.itemBlock) == cap(l.itemBlock) {
		l.itemBlock = make([]Item, 0, blockSize)
	}
	if cap(l.usageBlock)-len(l.usageBlock) < len(item.Usages) {
		l.usageBlock = make([]Usage, 0, max(2*blockSize, len(item.Usages)))
	}
	first := len(l.usageBlock)
	l.usageBlock = append(l.usageBlock, item.Usages...)
	l.itemBlock = append(l.itemBlock, *item)
	added := &l.itemBlock[len(l.itemBlock)-1]
	added.Usages = l.usageBlock[first:len(l.usageBlock):len(l.usageBlock)]
	l.Items = append(l.Items, added)
}

// DeepCopyObject implements runtime.Object.
func (l *List) DeepCopyObject() runtime.Object {
	clone := &List{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), OfNodes: l.OfNodes}
	for _, item := range l.Items {
		clone.Append(item)
	}
	return clone
}

// Object returns the list as the library's internal type.
func (l *List) Object() runtime.Object {
	if l.OfNodes {
		list := &metrics.NodeMetricsList{ListMeta: l.ListMeta, Items: make([]metrics.NodeMetrics, len(l.Items))}
		for i, item := range l.Items {
			list.Items[i] = *item.nodeMetrics()
		}
		return list
	}
	list := &metrics.PodMetricsList{ListMeta: l.ListMeta, Items: make([]metrics.PodMetrics, len(l.Items))}
	for i, item := range l.Items {
		list.Items[i] = *item.podMetrics()
	}
	return list
}
