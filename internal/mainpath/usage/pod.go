package usage

import (
	"slices"
	"strings"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// newFor is how long a container counts as new. That is enough for the kubelet's first sample of it, and for two
// scrapes at the default resolution.
const newFor = 3 * time.Minute

// keyOf returns the key under which a node's values have a pod.
func keyOf(pod *inventory.Pod, values NodeValues) sample.Key {
	key := sample.Key{Pod: pod.Key, UID: pod.UID}
	// A kubelet reports a static pod under the static pod's UID, and not the mirror pod's (rancher/rke2#8199). Some
	// providers use the mirror pod's, so that is tried first.
	if pod.StaticUID != 0 && (len(pod.Running) == 0 || !values.Reports(key.In(pod.Running[0].Key))) {
		key.UID = pod.StaticUID
	}
	return key
}

// FillPod puts a pod's values into item, or says why the pod has none. A pod is served only if each of its running
// containers has a value. Otherwise the HPA would compute too low a utilization.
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
			// The whole node failed, so no container is named.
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
			slices.SortFunc(item.Usages, compareNames)
		}
	}
	if len(item.Usages) == 0 {
		item.ScrapeFailure = reason.None
		return Absence{Reason: reason.NotRunning}
	}
	item.dropPartialResources()
	return Absence{}
}

func compareNames(a, b Usage) int { return strings.Compare(a.Name.Value(), b.Name.Value()) }

func (i *Item) addContainer(name inventory.Name, v *sample.Value, storage int64) {
	if len(i.Usages) == 0 {
		i.Time, i.Window = v.Time, v.Window
	}
	// The HPA uses the time and the window to see whether a rate includes a pod's start. So the pod gets the earliest
	// time and the longest window of its containers.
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
	if v.Time < container.Started {
		// The sample seems to be from before the restart, but the node's clock may have been set back. So our own clock
		// must agree: before we learned of the restart, we already had this sample, or this other instance.
		isOtherInstance := v.Start != 0 && !sample.IsSameStart(v.Start, container.Started)
		return v.Updated < container.Seen || isOtherInstance && v.FirstSeen < container.Seen
	}
	if sample.IsSameStart(v.Start, container.Started) {
		return false
	}
	// The samples have no start time, or one that does not change at a restart. The value is too old if its window may
	// begin before the restart. The status gives that time in whole seconds, so one second is added.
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
		// This is a static pod. Neither its mirror pod's status nor the kubelet says that it runs.
		return Absence{Reason: reason.NotRunning, Detail: "phase Pending"}
	case class != "" && v.PodIsEmpty && v.Updated.Sub(container.Seen) > 2*sample.Period:
		// For a sandboxed pod, cAdvisor sees only the total and no containers (google/gvisor#6500).
		a.Reason, a.Detail = reason.SandboxedRuntime, a.Detail+", RuntimeClass "+class
	case a.IsNew:
		a.Detail += ", which has only just started"
	}
	return a
}

// isNew reports whether a container has only just started. It uses our own clock, if we saw the start. For a container
// from the first list, it must use the start time from the node's clock.
func isNew(container *inventory.Container, now sample.Instant) bool {
	if container.Seen == sample.LongAgo {
		return time.Since(Timestamp(container.Started).Time).Abs() < 2*sample.Period
	}
	return now.Sub(container.Seen) < newFor
}
