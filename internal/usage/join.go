package usage

import (
	"cmp"
	"iter"
	"slices"
	"time"
	"unique"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

// newFor covers a kubelet's first sample of a container, and two scrapes at the default resolution.
const newFor = 3 * time.Minute

const second sample.Time = 1000

// NodeValues is what one kubelet has reported. *storage.Node implements it.
type NodeValues interface {
	Value(sample.Key, sample.Instant) sample.Value
	Extra(sample.StatKey, sample.Instant) sample.Throughput
	Gauge(sample.StatKey, sample.Instant) (sample.Gauge, reason.Reason)
	// Reports says whether the last response held the container under exactly that UID.
	Reports(sample.Key) bool
	// Failure says why the last scrape failed, if it did.
	Failure() (why reason.Reason, detail string)
}

// Join reads items from an inventory and stored values. It is safe for concurrent use.
type Join struct {
	Inventory *inventory.Inventory
	// Stored returns a node's values, or nil if it is not being scraped.
	Stored func(node inventory.Name) NodeValues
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
		item, now := &Item{Created: time.Now().Unix()}, sample.Now()
		for _, node := range j.nodesFor(&query) {
			if query.Cancelled() {
				return
			}
			item.Name, item.Node = node.Name, unique.Make(node.Name)
			item.Labels, item.Resources = node.Labels, node.Resources
			if query.After.Compare(item.Position) < 0 && query.Matches(item) && !yield(item, j.fillNode(item, now)) {
				return
			}
		}
	}
}

func (j *Join) nodesFor(query *Query) []*inventory.Node {
	name := cmp.Or(query.Name, query.Node)
	if name == "" {
		return j.Inventory.Nodes()
	}
	if node := j.Inventory.Node(name); node != nil {
		return []*inventory.Node{node}
	}
	return nil
}

// ValuesOf returns a node's values, or the reason why it has none.
func (j *Join) ValuesOf(name inventory.Name) (NodeValues, reason.Reason) {
	if values := j.Stored(name); values != nil {
		return values, reason.None
	}
	switch node := j.Inventory.Node(name.Value()); {
	case node == nil:
		return nil, reason.NodeUnknown
	case !node.Selected:
		return nil, reason.OutsideSelector
	}
	return nil, reason.WaitingForScrape
}

func (j *Join) fillNode(item *Item, now sample.Instant) Absence {
	item.ScrapeFailure = reason.None
	values, why := j.ValuesOf(item.Node)
	if why != reason.None {
		return Absence{Reason: why}
	}
	v := values.Value(sample.Key{}, now)
	var detail string
	if item.ScrapeFailure, detail = values.Failure(); item.ScrapeFailure != v.Reason {
		detail = ""
	}
	if v.Reason != reason.None {
		return Absence{Reason: v.Reason, Detail: detail}
	}
	item.Time, item.Window = v.Time, v.Window
	item.Usages = append(item.Usages[:0], Usage{
		NanoCores: v.Rate, Memory: v.WorkingSet, Swap: v.Swap, Storage: j.storageUsed(values, sample.Key{}, now),
	})
	return Absence{}
}

// Pods is the Source of pods.
func (j *Join) Pods(query Query) iter.Seq2[*Item, Absence] {
	return func(yield func(*Item, Absence) bool) {
		item, now := &Item{Created: time.Now().Unix()}, sample.Now()
		for pod := range j.Inventory.Pods(query.PodQuery) {
			item.Position, item.Node, item.Labels, item.Resources = pod.Position(), pod.Node, pod.Labels, pod.Resources
			if !query.matchesFields(item) || query.WithoutPending && pod.Pending {
				continue
			}
			absence := j.FillPod(item, pod, now)
			if absence.Reason != reason.None {
				absence.Reason, absence.Node = j.TrueReason(absence.Reason), pod.Node.Value()
			}
			if !yield(item, absence) {
				return
			}
		}
	}
}

// ValuesOfPod returns the only values that may describe a pod, which are those of
// its node, and the key under which they have it.
func (j *Join) ValuesOfPod(pod *inventory.Pod) (NodeValues, sample.Key, reason.Reason) {
	if len(pod.Running) == 0 {
		return nil, sample.Key{}, reason.NotRunning
	}
	values, why := j.ValuesOf(pod.Node)
	key := sample.Key{Pod: pod.Key, UID: pod.UID}
	// Kubelets report a static pod under a UID of their own, but some providers do not.
	if why == reason.None && pod.StaticUID != 0 && !values.Reports(key.In(pod.Running[0].Key)) {
		key.UID = pod.StaticUID
	}
	return values, key, why
}

// FillPod puts a pod's values into item, or says why the pod has none.
func (j *Join) FillPod(item *Item, pod *inventory.Pod, now sample.Instant) Absence {
	item.Usages, item.ScrapeFailure = item.Usages[:0], reason.None
	values, key, why := j.ValuesOfPod(pod)
	if why != reason.None {
		return Absence{Reason: why}
	}
	item.ScrapeFailure, _ = values.Failure()
	allSwap, allStorage := true, true
	for i := range pod.Running {
		container := &pod.Running[i]
		v := values.Value(key.In(container.Key), now)
		if v.Reason == reason.None && isPredecessor(&v, pod, container) {
			if v.Reason = reason.WaitingForSecondSample; now.Sub(container.Seen) >= newFor {
				v.Reason = reason.NotReported
			}
		}
		if v.Reason == reason.None && v.WorkingSet == 0 && !measuredBeside(&v, pod, values, key, now) {
			v.Reason = reason.ZeroWorkingSet
		}
		if v.Reason != reason.None && v.Reason == item.ScrapeFailure {
			// The fault is the node's, so no container is named.
			return Absence{Reason: v.Reason, IsNew: isNew(container, now)}
		}
		if v.Reason != reason.None {
			return absenceOf(&v, pod, container, now)
		}
		if i == 0 {
			item.Time, item.Window = v.Time, v.Window
		}
		// The earliest time and the longest window cover the start of every rate.
		item.Time, item.Window = min(item.Time, v.Time), max(item.Window, v.Window)
		u := Usage{Name: container.Name, NanoCores: v.Rate, Memory: v.WorkingSet, Swap: v.Swap}
		u.Storage = j.storageUsed(values, key.In(container.Key), now)
		allSwap, allStorage = allSwap && u.Swap != sample.Absent, allStorage && u.Storage != sample.Absent
		item.Usages = append(item.Usages, u)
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

// absenceOf explains a pod by the container that lacks a value.
func absenceOf(v *sample.Value, pod *inventory.Pod, container *inventory.Container, now sample.Instant) Absence {
	a := Absence{Reason: v.Reason, Detail: "container " + container.Name.Value(), IsNew: isNew(container, now)}
	if a.Reason != reason.NotReported {
		return a
	}
	switch class := pod.RuntimeClass.Value(); {
	case pod.Pending && container.Started == 0:
		// Neither a mirror pod's status nor the kubelet has it running.
		return Absence{Reason: reason.NotRunning, Detail: "phase Pending"}
	case class != "" && v.Updated.Sub(container.Seen) > 2*sample.Period:
		a.Reason, a.Detail = reason.SandboxedRuntime, a.Detail+", RuntimeClass "+class
	case a.IsNew:
		a.Detail += ", which has only just started"
	}
	return a
}

// isNew goes by our own clock. Only for a container that was there when the server started must it trust the node's.
func isNew(container *inventory.Container, now sample.Instant) bool {
	if container.Seen == sample.LongAgo {
		return time.Since(Timestamp(container.Started).Time).Abs() < 2*sample.Period
	}
	return now.Sub(container.Seen) < newFor
}

// measuredBeside reports whether another container of the pod had memory while this
// one read zero. Containers are sampled at different times, so one that has memory
// only before or after says nothing of whether the kubelet could measure it.
func measuredBeside(
	zero *sample.Value, pod *inventory.Pod, values NodeValues, key sample.Key, now sample.Instant,
) bool {
	return slices.ContainsFunc(pod.Running, func(c inventory.Container) bool {
		other := values.Value(key.In(c.Key), now)
		return other.Reason == reason.None && other.WorkingSet > 0 && other.Updated > zero.MemorySince &&
			other.MemorySince < zero.Updated
	})
}

// isPredecessor reports whether a value covers an earlier instance of the
// container, or an earlier pod of the same name. Both clocks must say so, each
// on its own: we had the sample before we knew of the successor, and the kubelet
// dates it, or its window, before the successor's start.
func isPredecessor(v *sample.Value, pod *inventory.Pod, container *inventory.Container) bool {
	if v.Updated < container.Seen && v.Time < container.Started {
		return true
	}
	// Where the start time is missing or stays, only the pod's status shows a restart
	// within the window. A window that runs from the instance's own start has none.
	begin := v.Time - sample.Time(v.Window.Milliseconds())
	restart := container.Started
	if v.Start < container.Started-second {
		// The status has only the second, and the kubelet's start does not say where in it.
		restart += second
	}
	if v.FirstSeen < container.Seen && begin < restart && container.Started <= v.Time && begin != v.Start {
		return true
	}
	// A mirror pod can be created again long after its containers.
	if !pod.ReusesName || v.HasUID || pod.StaticUID != 0 || v.Start.Seconds() >= pod.Started.Seconds() {
		return false
	}
	if v.Start == 0 {
		return v.Updated < pod.Seen
	}
	// A container that began before its pod is another pod's, unless the status shows the same of this one.
	return v.FirstSeen < pod.Seen || container.Started >= pod.Started
}

func (j *Join) storageUsed(values NodeValues, of sample.Key, now sample.Instant) int64 {
	if j.EphemeralStorage {
		if gauge, why := values.Gauge(sample.StatKey{Of: of, Stat: sample.EphemeralStorage}, now); why == reason.None {
			return int64(gauge.Value)
		}
	}
	return sample.Absent
}
