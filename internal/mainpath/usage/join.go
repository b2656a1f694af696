package usage

import (
	"cmp"
	"iter"
	"time"
	"unique"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// NodeValues is what one kubelet has reported. *storage.Node implements it.
type NodeValues interface {
	// Value returns the CPU and memory of a container, or of the node for the zero key.
	Value(sample.Key, sample.Instant) sample.Value
	// Extra and Gauge return the rates and the other stats that only the full Summary has.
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

// Synced fails until all nodes and pods have been listed. Before that, an answer could be incomplete.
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
			if item.Compare(query.After) <= 0 || !query.Matches(item) {
				continue
			}
			absence := j.fillNode(item, now)
			if !yield(item, absence) {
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
	item.ScrapeFailure, detail = values.Failure()
	if item.ScrapeFailure != v.Reason {
		// The value is missing for another reason, which this detail does not describe.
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

// ValuesOfPod returns the values of a pod's node, and the pod's key in them. No other node may report on the pod.
func (j *Join) ValuesOfPod(pod *inventory.Pod) (NodeValues, sample.Key, reason.Reason) {
	if len(pod.Running) == 0 {
		return nil, sample.Key{}, reason.NotRunning
	}
	values, why := j.ValuesOf(pod.Node)
	if why != reason.None {
		return nil, sample.Key{}, why
	}
	return values, keyOf(pod, values), reason.None
}

func (j *Join) storageUsed(values NodeValues, of sample.Key, now sample.Instant) int64 {
	if j.EphemeralStorage {
		if gauge, why := values.Gauge(sample.StatKey{Of: of, Stat: sample.EphemeralStorage}, now); why == reason.None {
			return int64(gauge.Value)
		}
	}
	return sample.Absent
}
