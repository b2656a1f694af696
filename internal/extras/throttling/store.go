// Package throttling measures the share of CPU periods in which containers were throttled.
//
// The kernel enforces a CPU limit as a quota: the CPU time that a cgroup may use in each period, usually of 100 ms. A
// cgroup that has used up its quota is throttled until the period ends. The kernel has two counters: the periods in
// which the cgroup ran, and those in which it was throttled. A sample is both counters at one time. The window is the
// time between two samples, and the ratio is the share of its periods that were throttled. A series follows one cgroup:
// it keeps the last sample and the last ratio.
//
// A container with a limit has a quota. Its pod's cgroup has one too, if all containers have limits or the pod has a
// pod-level limit. Either can throttle the container, so the container gets the higher of the two ratios.
//
// Only /metrics/cadvisor has the counters. That response is large, so it is read less often than CPU and memory, by a
// loop that shares no state with the scraper. A failure here does not affect CPU and memory.
package throttling

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// Value is the share of periods that were throttled in a window. If Reason is set, there is no value.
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

// nodeState is what is known of one node. It is never changed in place, so a copy can be read without the lock.
type nodeState struct {
	series []series
	// failure is why the last request failed, if it did.
	failure reason.Reason
	// firstAnswer and lastAnswer are the times of the kubelet's first and latest responses.
	firstAnswer, lastAnswer sample.Instant
}

type series struct {
	cgroup
	last  counters
	value Value
	// ran is true if the cgroup used any CPU in the window.
	ran bool
	// updated is when the last sample arrived, on our clock.
	updated sample.Instant
}

// NewStore returns an empty store. [Store.Run] will read each node every four resolutions, but at least once a minute.
func NewStore(resolution time.Duration) *Store {
	return &Store{interval: min(4*resolution, time.Minute), nodes: map[string]nodeState{}}
}

// hasExpired reports whether a series is too old to serve. It stays valid after one failed request, but not after two.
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
		// This is the first sample.
	case c == old.last:
		return *old
	case c.time <= old.last.time || c.periods < old.last.periods || c.throttled < old.last.throttled:
		// The clock was set back, or the counters were reset. Start again from this sample.
	case c.throttled-old.last.throttled > c.periods-old.last.periods:
		next.value.Reason = reason.InvalidSample
	default:
		// The kernel counts only periods in which the cgroup ran, so an idle one has none.
		periods := c.periods - old.last.periods
		next.ran = periods > 0
		next.value = Value{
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

// skip records why a node's kubelet is not asked, and drops its series.
func (s *Store) skip(node string, why reason.Reason) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nodes[node] = nodeState{failure: why}
}

// forgetAllBut drops the state of all other nodes. The names must be sorted.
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
	// Worst is the highest ratio of its containers. If one of them has no ratio, Worst has that reason.
	Worst Value
	// Containers has the containers that run under a CPU limit.
	Containers []Container
}

// Container is the throttling of a container.
type Container struct {
	Name inventory.Name
	Value
}

// Of returns the throttling of a pod. It uses only what the pod's own node has reported.
func (s *Store) Of(pod *inventory.Pod, now sample.Instant) Pod {
	if len(pod.Running) == 0 {
		return Pod{Worst: Value{Reason: reason.NotRunning}}
	}
	state, known := s.stateOf(pod.Node.Value())
	if !known {
		state.failure = reason.WaitingForScrape
	}
	result := Pod{Worst: Value{Reason: reason.NoCPULimit}}
	resources := pod.Resources.Value()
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
			// Either quota can stop the container. The kernel counts a throttled period only for the cgroup whose quota
			// ran out.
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

// worse returns the higher of two ratios. A missing ratio wins, because it might be the higher one.
func worse(a, b Value) Value {
	switch {
	case a.Reason == reason.NoCPULimit:
		return b
	case a.Reason != reason.None:
		return a
	case b.Reason != reason.None || b.Ratio > a.Ratio:
		return b
	}
	return a
}

// find returns the series of a container. With the zero Container, it returns the series of the pod's cgroup. exists is
// false if the kubelet reports no quota for it. After a restart, a container can have several cgroups, one for each
// instance. The one that ran is used.
func (s *Store) find(
	state nodeState, pod *inventory.Pod, c inventory.Container, now sample.Instant,
) (found series, exists bool) {
	instances, running := 0, 0
	for i := range state.series {
		e := &state.series[i]
		matches := e.key.Pod == pod.Key && e.key.Container == c.Key && (e.key.UID == 0 || pod.HasUID(e.key.UID))
		if !matches {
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
		// It is not clear which cgroup belongs to the current instance.
		found.value = Value{Reason: reason.AmbiguousSample}
	case found.value.Reason == reason.None && found.value.Time.Sub(c.Started) < found.value.Window:
		// The window began before the current instance started, so the ratio is that of an earlier instance.
		found.value = Value{Reason: reason.WaitingForSecondSample}
	}
	return found, exists
}
