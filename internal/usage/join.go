package usage

import (
	"iter"
	"time"
	"unique"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/metricsserver/metrics-server/internal/ident"
	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/mono"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
	"github.com/metricsserver/metrics-server/pkg/storage"
)

// Join reads items from an inventory and a store. It is safe for concurrent use.
type Join struct {
	Inventory *inventory.Inventory
	Store     *storage.Store
	// EphemeralStorage adds that resource to usages.
	EphemeralStorage bool
}

// Synced fails until the inventory is complete: before that, an answer would
// lack objects without saying so.
func (j *Join) Synced() error {
	if j.Inventory.Synced() {
		return nil
	}
	return apierrors.NewServiceUnavailable("metrics-server is still listing nodes and pods; try again in a few seconds")
}

// Nodes is the Source of nodes.
func (j *Join) Nodes(query Query) iter.Seq2[*Item, Absence] {
	return func(yield func(*Item, Absence) bool) {
		item, now := &Item{Created: time.Now().Unix()}, mono.Now()
		for _, node := range j.nodesFor(&query) {
			item.Name, item.Node, item.Labels = node.Name, unique.Make(node.Name), node.Labels
			if query.After.Compare(item.Position) < 0 && query.Matches(item) && !yield(item, j.fillNode(item, node, now)) {
				return
			}
		}
	}
}

func (j *Join) nodesFor(query *Query) []*inventory.Node {
	name := max(query.Name, query.Node)
	if name == "" {
		return j.Inventory.Nodes()
	}
	if node := j.Inventory.Node(name); node != nil {
		return []*inventory.Node{node}
	}
	return nil
}

func (j *Join) fillNode(item *Item, node *inventory.Node, now mono.Instant) Absence {
	if !node.Selected {
		return Absence{Reason: reason.OutsideSelector}
	}
	values := j.Store.NodeByHandle(item.Node)
	v := values.Value(sample.Key{}, now)
	if v.Reason != reason.None {
		if failure, detail := values.Failure(); failure == v.Reason {
			return Absence{Reason: failure, Detail: detail}
		}
		return Absence{Reason: v.Reason}
	}
	item.Time, item.Window = v.Time, v.Window
	item.Usages = append(item.Usages[:0], Usage{
		NanoCores: v.Rate, Memory: v.WorkingSet, Swap: v.Swap,
		Storage: j.storageUsed(values, sample.Key{Item: sample.EphemeralStorage.Own()}, now),
	})
	return Absence{}
}

// Pods is the Source of pods.
func (j *Join) Pods(query Query) iter.Seq2[*Item, Absence] {
	return func(yield func(*Item, Absence) bool) {
		item, now := &Item{Created: time.Now().Unix()}, mono.Now()
		for pod := range j.Inventory.Pods(query.PodQuery) {
			item.Position, item.Node, item.Labels = pod.Position(), pod.Node, pod.Labels
			if query.matchesFields(item) && !yield(item, j.fillPod(item, pod, now)) {
				return
			}
		}
	}
}

// NodeOf returns the only values that may describe a pod: those of its node.
func (j *Join) NodeOf(pod *inventory.Pod) (*storage.Node, reason.Reason) {
	if len(pod.Running) == 0 {
		return nil, reason.NotRunning
	}
	if values := j.Store.NodeByHandle(pod.Node); values != nil {
		return values, reason.None
	}
	switch node := j.Inventory.Node(pod.Node.Value()); {
	case node == nil:
		return nil, reason.NodeUnknown
	case !node.Selected:
		return nil, reason.OutsideSelector
	}
	return nil, reason.WaitingForScrape
}

// KeyOf returns the key under which the kubelet reports a part of a running pod.
func KeyOf(values *storage.Node, pod *inventory.Pod, item ident.Key) sample.Key {
	// Some providers report a static pod under its mirror pod's own UID.
	if pod.MirrorUID != 0 && !values.Reports(sample.Key{Pod: pod.Key, Item: pod.Running[0].Key, UID: pod.UID}) {
		return sample.Key{Pod: pod.Key, Item: item, UID: pod.MirrorUID}
	}
	return sample.Key{Pod: pod.Key, Item: item, UID: pod.UID}
}

func (j *Join) fillPod(item *Item, pod *inventory.Pod, now mono.Instant) Absence {
	values, why := j.NodeOf(pod)
	if why != reason.None {
		return Absence{Reason: why}
	}
	item.Usages = item.Usages[:0]
	allSwap, allStorage, anyMemory := true, true, false
	for i := range pod.Running {
		container := &pod.Running[i]
		v := values.Value(KeyOf(values, pod, container.Key), now)
		if v.Reason == reason.None && isPredecessor(&v, pod, container) {
			v.Reason = reason.WaitingForSecondSample
		}
		if v.Reason != reason.None {
			return Absence{Reason: v.Reason, Detail: "container " + container.Name.Value()}
		}
		if i == 0 {
			item.Time, item.Window = v.Time, v.Window
		}
		// The earliest time and the longest window cover the start of every rate.
		item.Time, item.Window = min(item.Time, v.Time), max(item.Window, v.Window)
		u := Usage{Name: container.Name, NanoCores: v.Rate, Memory: v.WorkingSet, Swap: v.Swap}
		u.Storage = j.storageUsed(values, KeyOf(values, pod, sample.EphemeralStorage.Of(container.Key)), now)
		allSwap, allStorage = allSwap && u.Swap != sample.Absent, allStorage && u.Storage != sample.Absent
		anyMemory = anyMemory || u.Memory > 0
		item.Usages = append(item.Usages, u)
	}
	// A zero needs a witness: another container that shows that memory is measured.
	if !anyMemory {
		return Absence{Reason: reason.ZeroWorkingSet}
	}
	// Clients add containers up, so a resource is given for all or for none.
	for i := range item.Usages {
		if !allSwap {
			item.Usages[i].Swap = sample.Absent
		}
		if !allStorage {
			item.Usages[i].Storage = sample.Absent
		}
	}
	return Absence{}
}

// isPredecessor reports whether a value covers an earlier instance of the
// container, or to an earlier pod of the same name. Both clocks must say so, each
// on its own: we had the sample before we knew of the successor, and the kubelet
// dates it, or its window, before the successor's start.
func isPredecessor(v *storage.Value, pod *inventory.Pod, container *inventory.Container) bool {
	if v.Updated < container.Seen && v.Time < container.Started {
		return true
	}
	// Where the start time is missing or stays, only the pod's status shows a restart
	// within the window. A window that runs from the instance's own start has none.
	begin := v.Time - sample.Time(v.Window.Milliseconds())
	if v.FirstSeen < container.Seen && begin < container.Started && container.Started <= v.Time && begin != v.Start {
		return true
	}
	// A mirror pod can be created again long after its containers.
	return pod.ReusesName && !v.HasUID && pod.MirrorUID == 0 && v.FirstSeen < pod.Seen && v.Start.Seconds() < pod.Started.Seconds() &&
		(v.Start != 0 || v.Updated < pod.Seen)
}

func (j *Join) storageUsed(values *storage.Node, key sample.Key, now mono.Instant) int64 {
	if j.EphemeralStorage {
		if gauge, why := values.Gauge(key, now); why == reason.None {
			return int64(gauge.Value)
		}
	}
	return sample.Absent
}
