package view

import (
	"fmt"
	"math"
	"strings"

	"github.com/metricsserver/metrics-server/internal/clients/plugin/snapshot"
	"github.com/metricsserver/metrics-server/internal/clients/plugin/table"
)

// sum is any number of pods, or of containers, added up. The zero value is an empty sum.
type sum struct {
	// measured counts the members that have metrics.
	members, measured int
	withoutMetrics    tally
	resources         [2]resourceSum
	restarts          int64
	oomKilled         bool
	// inOOMLoop is the name of a container that is in an OOM loop, or empty.
	inOOMLoop string
	// failing counts the containers that fail. Its keys are such as "app: CrashLoopBackOff".
	failing tally
	// throttled is the highest throttled ratio of any member, or nil.
	throttled *float64
	// withoutThrottling counts the members that have a CPU limit, but no throttled ratio.
	withoutThrottling tally
}

// resourceSum is the CPU or the memory of a sum.
type resourceSum struct {
	request, reserved, limit float64
	// unlimited is true if some container has no limit.
	unlimited bool

	// The fields below count only members that have metrics.
	used, unused, least, most float64
	ofRequest, ofReserved     ratio
	// utilization is usage over requests, as the HPA computes it. It is not valid if partialRequest is true, which
	// means that some container has no request.
	utilization    ratio
	partialRequest bool
	// nearest is usage over limit, for the container that is nearest to its limit.
	nearest     ratio
	nearestName string
}

type ratio struct{ part, whole float64 }

func (r *ratio) add(part, whole float64) {
	r.part += part
	r.whole += whole
}

func (r ratio) exceeds(other ratio) bool {
	return r.whole > 0 && (other.whole == 0 || r.part/r.whole > other.part/other.whole)
}

func (r ratio) percent() table.Cell {
	if r.whole == 0 {
		return table.Cell{}
	}
	return table.Number(100 * r.part / r.whole)
}

// wholePod is shown in place of a container's name, when the nearest limit is the pod-level limit.
const wholePod = "whole-pod"

func (s *sum) addPod(pod *snapshot.Pod) {
	s.members++
	for _, c := range pod.Containers {
		s.restarts += int64(c.Restarts)
		s.oomKilled = s.oomKilled || c.OOMKilled
		if c.InOOMLoop {
			s.inOOMLoop = c.Name
		}
		// If no container runs, the pod's reason already names the failure.
		if c.Failure != "" && c.Failure != pod.Reason {
			s.failing.add(c.Name + ": " + c.Failure)
		}
	}
	if ratio := pod.Throttling.Ratio; ratio != nil && (s.throttled == nil || *ratio > *s.throttled) {
		s.throttled = ratio
	}
	// A pod that waits for a node reserves nothing yet.
	if pod.Node != "" {
		s.addResources(pod)
	}
	if pod.Reason != "" {
		s.withoutMetrics.add(pod.Reason)
		return
	}
	if pod.Throttling.Reason != "" {
		s.withoutThrottling.add(pod.Throttling.Reason)
	}
	s.measured++
	for _, r := range snapshot.Resources() {
		s.resources[r].addUsage(pod, r, s.measured == 1)
	}
}

func (s *sum) addResources(pod *snapshot.Pod) {
	for r, amounts := range pod.Resources {
		total := &s.resources[r]
		total.request += float64(amounts.Request)
		total.reserved += float64(amounts.Reserved)
		total.limit += float64(amounts.Limit)
		total.unlimited = total.unlimited || amounts.Unlimited
	}
}

// addOnlyPod is for a row with only one pod. Such a row shows the pod's requests even while the pod waits for a node.
func (s *sum) addOnlyPod(pod *snapshot.Pod) {
	s.addPod(pod)
	if pod.Node == "" {
		s.addResources(pod)
	}
}

// failingNote names the containers that fail while other containers of their pod run.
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
	used, amounts := pod.Usage[r], pod.Resources[r]
	if isFirst {
		s.least = used
	}
	s.used += used
	s.least = min(s.least, used)
	s.most = max(s.most, used)
	// A pod that uses more than it reserves counts as zero, so that it does not hide what other pods leave unused.
	s.unused += max(0, float64(amounts.Reserved)-used)
	s.ofRequest.add(used, float64(amounts.Request))
	s.ofReserved.add(used, float64(amounts.Reserved))

	// The HPA rounds each container up.
	var rounded float64
	for _, c := range pod.Containers {
		containerUsage := math.Ceil(c.Usage[r])
		rounded += containerUsage
		if c.Reason == "" {
			s.considerLimit(c.Name, ratio{containerUsage, float64(c.Limit[r])})
		}
	}
	s.considerLimit(wholePod, ratio{rounded, float64(amounts.OwnLimit)})
	if pod.CountsForHPA {
		s.utilization.add(rounded, float64(amounts.Request))
		s.partialRequest = s.partialRequest || amounts.PartialRequest
	}
}

func (s *resourceSum) considerLimit(name string, use ratio) {
	if use.exceeds(s.nearest) {
		s.nearest, s.nearestName = use, name
	}
}

// asPod returns a pod with only this container, so that a sum can add containers in the same way as pods.
func asPod(c snapshot.Container, node string) *snapshot.Pod {
	alone := snapshot.Pod{
		Node: node, Reason: c.Reason, Usage: c.Usage, Containers: []snapshot.Container{c}, CountsForHPA: true,
		Throttling: c.Throttling,
	}
	for r := range alone.Resources {
		alone.Resources[r] = snapshot.PodResource{
			Request: c.Request[r], Reserved: c.Request[r], Limit: c.Limit[r], Unlimited: c.Limit[r] == 0,
		}
	}
	return &alone
}

func (s *sum) reasons() []string {
	return append(s.withoutMetrics.reasons(), s.withoutThrottling.reasons()...)
}
