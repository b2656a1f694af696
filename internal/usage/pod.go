package usage

import (
	"slices"
	"strings"
	"time"

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

// newFor covers a kubelet's first sample of a container, and two scrapes at the default resolution.
const newFor = 3 * time.Minute

// keyOf returns the key under which a node's values have a pod.
func keyOf(pod *inventory.Pod, values NodeValues) sample.Key {
	key := sample.Key{Pod: pod.Key, UID: pod.UID}
	// Kubelets report a static pod under a UID of their own (rancher/rke2#8199), but some providers do not.
	if pod.StaticUID != 0 && (len(pod.Running) == 0 || !values.Reports(key.In(pod.Running[0].Key))) {
		key.UID = pod.StaticUID
	}
	return key
}

// FillPod puts a pod's values into item, or says why the pod has none. A pod is served only if each of its running
// containers has a value, since a part would lower the HPA's utilization.
func (j *Join) FillPod(item *Item, pod *inventory.Pod, now sample.Instant) Absence {
	item.Usages, item.ScrapeFailure = item.Usages[:0], reason.None
	values, why := j.ValuesOf(pod.Node)
	if why != reason.None && len(pod.Running) == 0 {
		return Absence{Reason: reason.NotRunning}
	}
	if why != reason.None {
		return Absence{Reason: why}
	}
	key := keyOf(pod, values)
	item.ScrapeFailure, _ = values.Failure()

	for i := range pod.Running {
		container := &pod.Running[i]
		v := values.Value(key.In(container.Key), now)
		if v.Reason == reason.None && isOfEarlierInstance(&v, pod, container) {
			v.Reason = reason.WaitingForSecondSample
			if now.Sub(container.Seen) >= newFor {
				v.Reason = reason.NotReported
			}
		}
		if v.Reason != reason.None && v.Reason == item.ScrapeFailure {
			// The fault is the node's, so no container is named.
			return Absence{Reason: v.Reason, IsNew: isNew(container, now)}
		}
		if v.Reason != reason.None {
			return absenceOf(&v, pod, container, now)
		}
		item.addContainer(container.Name, &v, j.storageUsed(values, key.In(container.Key), now))
	}
	for i := range pod.Waiting {
		container := &pod.Waiting[i]
		v := values.Value(key.In(container.Key), now)
		if runsDespiteItsStatus(&v, container) {
			item.addContainer(container.Name, &v, j.storageUsed(values, key.In(container.Key), now))
			slices.SortFunc(item.Usages, func(a, b Usage) int { return strings.Compare(a.Name.Value(), b.Name.Value()) })
		}
	}
	if len(item.Usages) == 0 {
		item.ScrapeFailure = reason.None
		return Absence{Reason: reason.NotRunning}
	}
	item.dropPartialResources()
	return Absence{}
}

func (i *Item) addContainer(name inventory.Name, v *sample.Value, storage int64) {
	if len(i.Usages) == 0 {
		i.Time, i.Window = v.Time, v.Window
	}
	// The earliest time and the longest window cover the start of every rate.
	i.Time, i.Window = min(i.Time, v.Time), max(i.Window, v.Window)
	i.Usages = append(i.Usages, Usage{
		Name: name, NanoCores: v.Rate, Memory: v.WorkingSet, Swap: v.Swap, Storage: storage,
	})
}

// dropPartialResources leaves out a resource that only some containers have, since clients add containers up.
func (i *Item) dropPartialResources() {
	allSwap, allStorage := true, true
	for _, u := range i.Usages {
		allSwap = allSwap && u.Swap != sample.Absent
		allStorage = allStorage && u.Storage != sample.Absent
	}
	for c := range i.Usages {
		if !allSwap {
			i.Usages[c].Swap = sample.Absent
		}
		if !allStorage {
			i.Usages[c].Storage = sample.Absent
		}
	}
}

// isOfEarlierInstance reports whether a value covers a container that has since restarted, or an earlier pod of the
// same name. The pod's status can show a restart before the kubelet's samples do.
func isOfEarlierInstance(v *sample.Value, pod *inventory.Pod, container *inventory.Container) bool {
	if !v.HasUID && pod.ReusesName {
		return true
	}
	// Both clocks must agree, since the node's may have been set back: we had the sample before we knew of the restart,
	// and the kubelet dates it before the restart.
	if v.Time < container.Started {
		return v.Updated < container.Seen
	}
	if sample.IsSameStart(v.Start, container.Started) {
		return false
	}
	// The samples have no start time, or one that stays. The status has only the second of the restart.
	return v.FirstSeen < container.Seen && v.Time.Sub(container.Started) < v.Window+time.Second
}

// runsDespiteItsStatus reports whether a container has used CPU while its status said that it was waiting. A container
// that has just crashed has not: its last window began before that status.
func runsDespiteItsStatus(v *sample.Value, container *inventory.Container) bool {
	if v.Reason != reason.None || v.Rate == 0 || !v.HasUID {
		return false
	}
	isFromTwoSamples := v.Updated > v.FirstSeen
	return isFromTwoSamples && v.Updated.Sub(container.Seen) > v.Window+sample.Period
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
	case class != "" && v.PodIsEmpty && v.Updated.Sub(container.Seen) > 2*sample.Period:
		// A sandbox shows cAdvisor only the pod's total (google/gvisor#6500).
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
