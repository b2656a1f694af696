package usage

import (
	"slices"
	"strconv"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/metrics/pkg/apis/metrics"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// ResourceSwap is the key that `kubectl top --show-swap` reads.
const ResourceSwap corev1.ResourceName = "swap"

// Item is the metrics of one pod, or, if it has no namespace, of one node.
type Item struct {
	inventory.Position
	Node   inventory.Name
	Labels inventory.Labels
	// Resources has the requests and limits. Only Tables show them.
	Resources unique.Handle[inventory.Resources]
	// Created is when the item was put together, in Unix seconds.
	Created int64
	// Version is the resource version, or zero while watches are off.
	Version uint64

	Time   sample.Time
	Window time.Duration
	// Usages has one entry for each container, or one without a name for a node.
	Usages []Usage
	// ScrapeFailure is why the last scrape of the node failed. The previous values are still served for a while.
	ScrapeFailure reason.Reason
}

// Usage is what one container or node uses. Swap and Storage may be sample.Absent.
type Usage struct {
	Name                             inventory.Name
	NanoCores, Memory, Swap, Storage int64
}

// IsNode reports whether the item describes a node.
func (i *Item) IsNode() bool { return i.Namespace == "" }

// Clone returns a copy that shares nothing mutable.
func (i *Item) Clone() *Item {
	clone := *i
	clone.Usages = slices.Clone(i.Usages)
	return &clone
}

// SameContent reports whether two items of the same node or pod look the same to a client.
func (i *Item) SameContent(other *Item) bool {
	return i.Node == other.Node && i.Labels == other.Labels && i.Time == other.Time && i.Window == other.Window &&
		i.Resources == other.Resources && slices.Equal(i.Usages, other.Usages)
}

// Object returns the item as the library's internal NodeMetrics or PodMetrics.
func (i *Item) Object() runtime.Object {
	if i.IsNode() {
		return i.nodeMetrics()
	}
	return i.podMetrics()
}

func (i *Item) nodeMetrics() *metrics.NodeMetrics {
	return &metrics.NodeMetrics{
		ObjectMeta: i.objectMeta(), Timestamp: Timestamp(i.Time), Window: metav1.Duration{Duration: i.Window},
		Usage: i.Usages[0].ResourceList(),
	}
}

func (i *Item) podMetrics() *metrics.PodMetrics {
	pod := &metrics.PodMetrics{
		ObjectMeta: i.objectMeta(), Timestamp: Timestamp(i.Time), Window: metav1.Duration{Duration: i.Window},
	}
	for _, u := range i.Usages {
		pod.Containers = append(pod.Containers, metrics.ContainerMetrics{Name: u.Name.Value(), Usage: u.ResourceList()})
	}
	return pod
}

func (i *Item) objectMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: i.Name, Namespace: i.Namespace, Labels: i.Labels.Map(),
		CreationTimestamp: metav1.Unix(i.Created, 0), ResourceVersion: FormatVersion(i.Version),
	}
}

// Timestamp returns a kubelet's time as the API carries it, in whole seconds.
func Timestamp(t sample.Time) metav1.Time { return metav1.Unix(t.Seconds(), 0) }

// FormatVersion returns a resource version as text, and "" for zero.
func FormatVersion(version uint64) string {
	if version == 0 {
		return ""
	}
	return strconv.FormatUint(version, 10)
}

// ResourceList returns the usage as quantities.
func (u Usage) ResourceList() corev1.ResourceList {
	list := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewScaledQuantity(u.NanoCores, resource.Nano),
		corev1.ResourceMemory: *resource.NewQuantity(u.Memory, resource.BinarySI),
	}
	if u.Swap != sample.Absent {
		list[ResourceSwap] = *resource.NewQuantity(u.Swap, resource.BinarySI)
	}
	if u.Storage != sample.Absent {
		list[corev1.ResourceEphemeralStorage] = *resource.NewQuantity(u.Storage, resource.BinarySI)
	}
	return list
}

// The next three methods let the generic handlers turn a List into a
// PartialObjectMetadataList.

// GetObjectMeta implements metav1.ObjectMetaAccessor.
func (i *Item) GetObjectMeta() metav1.Object {
	meta := i.objectMeta()
	return &meta
}

// GetObjectKind implements runtime.Object.
func (i *Item) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// DeepCopyObject implements runtime.Object.
func (i *Item) DeepCopyObject() runtime.Object { return i.Clone() }
