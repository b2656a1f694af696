// Package throttling measures the share of CPU periods in which containers were throttled.
//
// Only /metrics/cadvisor has that. It is large, so it is read seldom, by a loop that shares no state with the
// scraper: whatever happens here, CPU and memory are served. poll.go asks the kubelets, parse.go reads a
// response, and store.go turns two samples into a pod's ratios.
package throttling

import (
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
	s.nodes[node] = nodeState{series: next}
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
	s.nodes[node] = nodeState{s.nodes[node].series, why}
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
	// Worst is the highest ratio of its containers, and of the pod's cgroup if that has a limit of its own.
	// It is absent if any of those is.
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
	for _, c := range pod.Running {
		// The kubelet may give a container the pod's limit, and then the kernel throttles either cgroup.
		v := s.valueOf(state, pod, c, now)
		if resources.LimitsOf(c.Name).CPU > 0 || resources.PodLimits.CPU > 0 && v.Reason == reason.None {
			result.Worst, result.Containers = worse(result.Worst, v), append(result.Containers, Container{c.Name, v})
		}
	}
	if resources.PodLimits.CPU > 0 {
		result.Worst = worse(result.Worst, s.valueOf(state, pod, inventory.Container{}, now))
	}
	return result
}

// worse takes a missing value for the worst, since it might be.
func worse(a, b Value) Value {
	if a.Reason == reason.NoCPULimit || a.Reason == reason.None && (b.Reason != reason.None || b.Ratio > a.Ratio) {
		return b
	}
	return a
}

// valueOf takes the zero Container for the pod's own cgroup.
func (s *Store) valueOf(state nodeState, pod *inventory.Pod, c inventory.Container, now sample.Instant) Value {
	var found *series
	instances, running := 0, 0
	for i := range state.series {
		e := &state.series[i]
		isIts := e.key.Pod == pod.Key && e.key.Container == c.Key && (e.key.UID == 0 || pod.HasUID(e.key.UID))
		if !isIts || s.hasExpired(e, now) {
			continue
		}
		if instances++; e.ran {
			running++
		}
		if found == nil || e.ran {
			found = e
		}
	}
	switch {
	case found == nil && state.failure != reason.None:
		return Value{Reason: state.failure}
	case found == nil:
		return Value{Reason: reason.NotReported}
	case instances > 1 && running != 1:
		// The cgroup of an instance that has ended can linger, and then stands still.
		return Value{Reason: reason.AmbiguousSample}
	case found.value.Reason == reason.None && found.value.Time.Sub(c.Started) < found.value.Window:
		// The window began before this instance did, so it is an earlier one's.
		return Value{Reason: reason.WaitingForSecondSample}
	}
	return found.value
}
