package view

import (
	"fmt"
	"math"
	"strings"

	"github.com/metricsserver/metrics-server/internal/plugin/snapshot"
	"github.com/metricsserver/metrics-server/internal/plugin/table"
)

// sum is any number of pods, or of containers, added up. The zero value has none.
type sum struct {
	members, measured int
	lacking           tally
	resources         [2]resourceSum
	restarts          int64
	oomKilled         bool
	// inOOMLoop is the name of such a container, if there is one.
	inOOMLoop string
	// failing counts the members with a container that fails, by its name and failure.
	failing tally
	// throttled is the worst member's ratio. unthrottled counts those that should have one and do not.
	throttled   *float64
	unthrottled tally
}

// resourceSum is the CPU or the memory of a sum.
type resourceSum struct {
	request, reserved, limit float64
	unlimited                bool

	// The rest count only members that have metrics.
	used, unused, least, most float64
	ofRequest, ofReserved     ratio
	// utilization is the HPA's, which does not exist if partialRequest is set.
	utilization    ratio
	partialRequest bool
	// nearest is the member's container that is nearest its limit.
	nearest     ratio
	nearestName string
}

type ratio struct{ part, whole float64 }

func (r *ratio) add(part, whole float64) { r.part, r.whole = r.part+part, r.whole+whole }

func (r ratio) exceeds(other ratio) bool {
	return r.whole > 0 && (other.whole == 0 || r.part/r.whole > other.part/other.whole)
}

func (r ratio) percent() table.Cell {
	if r.whole == 0 {
		return table.Cell{}
	}
	return table.Number(100 * r.part / r.whole)
}

// wholePod names a pod's own limit among those of its containers.
const wholePod = "whole-pod"

func (s *sum) addPod(pod *snapshot.Pod) {
	s.members++
	for _, c := range pod.Containers {
		s.restarts += int64(c.Restarts)
		s.oomKilled = s.oomKilled || c.OOMKilled
		if c.InOOMLoop {
			s.inOOMLoop = c.Name
		}
		// Where nothing runs, the pod's reason says the same.
		if c.Failure != "" && c.Failure != pod.Reason {
			s.failing.add(c.Name + ": " + c.Failure)
		}
	}
	if ratio := pod.Throttling.Ratio; ratio != nil && (s.throttled == nil || *ratio > *s.throttled) {
		s.throttled = ratio
	}
	// A pod that waits for a node holds nothing yet.
	if pod.Node != "" {
		s.addResources(pod)
	}
	if pod.Reason != "" {
		s.lacking.add(pod.Reason)
		return
	}
	if pod.Throttling.Reason != "" {
		s.unthrottled.add(pod.Throttling.Reason)
	}
	s.measured++
	for _, r := range snapshot.Resources() {
		s.resources[r].addUsage(pod, r, s.measured == 1)
	}
}

func (s *sum) addResources(pod *snapshot.Pod) {
	for r, has := range pod.Resources {
		total := &s.resources[r]
		total.request += float64(has.Request)
		total.reserved += float64(has.Reserved)
		total.limit += float64(has.Limit)
		total.unlimited = total.unlimited || has.Unlimited
	}
}

// addOnlyPod is for the row of one pod, which shows what the pod asks for even while it waits for a node.
func (s *sum) addOnlyPod(pod *snapshot.Pod) {
	s.addPod(pod)
	if pod.Node == "" {
		s.addResources(pod)
	}
}

// failingNote names the containers that fail beside others that run.
func (s *sum) failingNote() string {
	var notes []string
	for _, failure := range s.failing.reasons() {
		if s.members > 1 {
			failure += fmt.Sprintf(" in %d of %d pods", s.failing[failure], s.members)
		}
		notes = append(notes, failure)
	}
	return strings.Join(notes, "; ")
}

func (s *resourceSum) addUsage(pod *snapshot.Pod, r snapshot.Resource, isFirst bool) {
	used, has := pod.Usage[r], pod.Resources[r]
	if isFirst {
		s.least = used
	}
	s.used, s.least, s.most = s.used+used, min(s.least, used), max(s.most, used)
	// One pod's excess does not make up for another's waste.
	s.unused += max(0, float64(has.Reserved)-used)
	s.ofRequest.add(used, float64(has.Request))
	s.ofReserved.add(used, float64(has.Reserved))

	// The HPA rounds each container up.
	var rounded float64
	for _, c := range pod.Containers {
		itsUse := math.Ceil(c.Usage[r])
		rounded += itsUse
		if c.Reason == "" {
			s.considerLimit(c.Name, ratio{itsUse, float64(c.Limit[r])})
		}
	}
	s.considerLimit(wholePod, ratio{rounded, float64(has.OwnLimit)})
	if pod.Settled {
		s.utilization.add(rounded, float64(has.Request))
		s.partialRequest = s.partialRequest || has.PartialRequest
	}
}

func (s *resourceSum) considerLimit(name string, use ratio) {
	if use.exceeds(s.nearest) {
		s.nearest, s.nearestName = use, name
	}
}

// asPod returns a pod that has nothing but the container.
func asPod(c snapshot.Container, node string) *snapshot.Pod {
	alone := snapshot.Pod{
		Node: node, Reason: c.Reason, Usage: c.Usage, Containers: []snapshot.Container{c}, Settled: true,
		Throttling: c.Throttling,
	}
	for r := range alone.Resources {
		alone.Resources[r] = snapshot.PodResource{
			Request: c.Request[r], Reserved: c.Request[r], Limit: c.Limit[r], Unlimited: c.Limit[r] == 0,
		}
	}
	return &alone
}

func (s *sum) reasons() []string { return append(s.lacking.reasons(), s.unthrottled.reasons()...) }
