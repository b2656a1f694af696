// Package throttling measures the share of CPU periods in which containers were throttled.
//
// Only /metrics/cadvisor has that. It is large, so it is read seldom, by a loop that shares no state with the
// scraper: whatever happens here, CPU and memory are served.
//
// A quota is the CPU time that a cgroup may use in each period. A container with a limit has one. So has its pod's
// cgroup, if all containers have limits or the pod has its own. A series is the samples of one such cgroup, and a
// container's ratio is the higher of those of the two series.
package throttling

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

// Value is the share of periods that were throttled in a window, unless it has a Reason.
type Value struct {
	Reason reason.Reason
	Ratio  float64
	Time   sample.Time
	Window time.Duration
}

// Store has the latest window of each cgroup. It is safe for concurrent use.
type Store struct {
	interval time.Duration
	readers  sync.Pool

	mu    sync.RWMutex
	nodes map[string]nodeState
}

// nodeState is replaced whole, so readers need no lock to use one.
type nodeState struct {
	series []series
	// failure is why the last request failed, if it did.
	failure reason.Reason
	// firstAnswer and lastAnswer are when the kubelet's responses came.
	firstAnswer, lastAnswer sample.Instant
}

type series struct {
	cgroup
	last  counters
	value Value
	// ran is whether the cgroup used any CPU in the window.
	ran bool
	// updated is when last arrived.
	updated sample.Instant
}

// NewStore returns a store to be filled at a quarter of the scraper's pace, and at least once a minute.
func NewStore(resolution time.Duration) *Store {
	return &Store{interval: min(4*resolution, time.Minute), nodes: map[string]nodeState{}}
}

// hasExpired lets a value outlast one failed request, and not two.
func (s *Store) hasExpired(e *series, now sample.Instant) bool {
	return now.Sub(e.updated) > s.interval*5/2
}

func (s *Store) stateOf(node string) (_ nodeState, known bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	state, known := s.nodes[node]
	return state, known
}

func (s *Store) record(node string, samples map[cgroup]counters, now sample.Instant) {
	old, _ := s.stateOf(node)
	previous := make(map[cgroup]*series, len(old.series))
	for i := range old.series {
		previous[old.series[i].cgroup] = &old.series[i]
	}
	next := make([]series, 0, len(samples))
	for id, c := range samples {
		e := previous[id]
		if e != nil && e.last != c && s.hasExpired(e, now) {
			e = nil
		}
		next = append(next, advance(e, id, c, now))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nodes[node] = nodeState{series: next, firstAnswer: cmp.Or(old.firstAnswer, now), lastAnswer: now}
}

// advance returns a cgroup's series after a sample. old is nil for a new one.
func advance(old *series, id cgroup, c counters, now sample.Instant) series {
	next := series{cgroup: id, last: c, updated: now, value: Value{Reason: reason.WaitingForSecondSample}}
	switch {
	case !c.isValid():
		next.value.Reason = reason.InvalidSample
	case old == nil || !old.last.isValid():
	case c == old.last:
		return *old
	case c.time <= old.last.time || c.periods < old.last.periods || c.throttled < old.last.throttled:
		// The clock was set back, or the counters began again.
	case c.throttled-old.last.throttled > c.periods-old.last.periods:
		next.value.Reason = reason.InvalidSample
	default:
		// The kernel counts only periods in which the cgroup ran, so an idle one has none.
		periods := c.periods - old.last.periods
		next.ran, next.value = periods > 0, Value{
			Ratio: float64(c.throttled-old.last.throttled) / float64(max(periods, 1)),
			Time:  c.time, Window: c.time.Sub(old.last.time),
		}
	}
	return next
}

func (c counters) isValid() bool {
	return 0 < c.time && c.time.Seconds() < sample.MaxSeconds &&
		c.periods != sample.Absent && c.throttled != sample.Absent
}

func (s *Store) fail(node string, why reason.Reason) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.nodes[node]
	state.failure = why
	s.nodes[node] = state
}

// skip says why a node is not asked.
func (s *Store) skip(node string, why reason.Reason) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nodes[node] = nodeState{failure: why}
}

// forgetAllBut takes names in order.
func (s *Store) forgetAllBut(nodes []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range s.nodes {
		if _, found := slices.BinarySearch(nodes, name); !found {
			delete(s.nodes, name)
		}
	}
}

// Pod is the throttling of a pod.
type Pod struct {
	// Worst is the highest ratio of its containers. It is absent if any of those is.
	Worst Value
	// Containers has those that run under a CPU limit.
	Containers []Container
}

// Container is the throttling of a container.
type Container struct {
	Name inventory.Name
	Value
}

// Of returns what the pod's own node has reported of it.
func (s *Store) Of(pod *inventory.Pod, now sample.Instant) Pod {
	if len(pod.Running) == 0 {
		return Pod{Worst: Value{Reason: reason.NotRunning}}
	}
	state, known := s.stateOf(pod.Node.Value())
	if !known {
		state.failure = reason.WaitingForScrape
	}
	result, resources := Pod{Worst: Value{Reason: reason.NoCPULimit}}, pod.Resources.Value()
	ofPod, podHasQuota := s.find(state, pod, inventory.Container{}, now)
	for _, c := range pod.Running {
		hasOwnLimit := resources.LimitsOf(c.Name).CPU > 0
		if !hasOwnLimit && resources.PodLimits.CPU <= 0 {
			continue
		}
		own, hasQuota := s.find(state, pod, c, now)
		var v Value
		switch {
		case hasQuota && podHasQuota && own.ran:
			// Either quota stops the container, and the kernel counts a period only for the cgroup whose quota ran out.
			v = worse(own.value, ofPod.value)
		case hasQuota:
			v = own.value
		case podHasQuota && !hasOwnLimit:
			v = ofPod.value
		default:
			v = Value{Reason: state.whyMissing(c)}
		}
		result.Worst = worse(result.Worst, v)
		result.Containers = append(result.Containers, Container{c.Name, v})
	}
	return result
}

// whyMissing explains a container that has a limit and no series.
func (state nodeState) whyMissing(c inventory.Container) reason.Reason {
	if state.failure != reason.None {
		return state.failure
	}
	// A kubelet needs some time to find a new container.
	if state.lastAnswer.Sub(max(c.Seen, state.firstAnswer)) < sample.Period {
		return reason.WaitingForScrape
	}
	return reason.NoThrottlingStats
}

// worse takes a missing value for the worst, since it might be.
func worse(a, b Value) Value {
	if a.Reason == reason.NoCPULimit || a.Reason == reason.None && (b.Reason != reason.None || b.Ratio > a.Ratio) {
		return b
	}
	return a
}

// find returns the series of a container, or with the zero Container that of the pod's own cgroup. The kubelet has
// one for each cgroup with a quota.
func (s *Store) find(
	state nodeState, pod *inventory.Pod, c inventory.Container, now sample.Instant,
) (found series, exists bool) {
	instances, running := 0, 0
	for i := range state.series {
		e := &state.series[i]
		isIts := e.key.Pod == pod.Key && e.key.Container == c.Key && (e.key.UID == 0 || pod.HasUID(e.key.UID))
		if !isIts {
			continue
		}
		exists = true
		if s.hasExpired(e, now) {
			continue
		}
		instances++
		if e.ran {
			running++
		}
		if instances == 1 || e.ran {
			found = *e
		}
	}
	switch {
	case instances == 0:
		found.value = Value{Reason: cmp.Or(state.failure, reason.StaleSample)}
	case instances > 1 && running != 1:
		// The cgroup of an instance that has ended can linger, and then stands still.
		found.value = Value{Reason: reason.AmbiguousSample}
	case found.value.Reason == reason.None && found.value.Time.Sub(c.Started) < found.value.Window:
		// The window began before this instance did, so it is an earlier one's.
		found.value = Value{Reason: reason.WaitingForSecondSample}
	}
	return found, exists
}
