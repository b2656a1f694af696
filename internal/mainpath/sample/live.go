package sample

import (
	"cmp"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

// Period is the longest that a kubelet takes between two samples of a cgroup.
const Period = 30 * time.Second

// Live picks the running instance from samples of one name, whatever their order (kubernetes-sigs/metrics-server#1779).
// A sample with no data loses, and otherwise the newer one wins. If nothing tells them apart, the result has the fault
// AmbiguousSample.
//
// anyStart is the start time of one of the instances, if the response does not say of which. Otherwise it is zero.
func Live(rivals []Sample, anyStart Time) Sample {
	if len(rivals) == 1 {
		return rivals[0]
	}
	live := &rivals[0]
	for i := range rivals {
		if rivals[i].compareAge(live) > 0 {
			live = &rivals[i]
		}
	}
	for i := range rivals {
		if rival := &rivals[i]; *rival != *live && rival.hasData() && !live.supersedes(rival, anyStart) {
			ambiguous := Blank(live.Kind)
			ambiguous.Key, ambiguous.Fault = live.Key, reason.AmbiguousSample
			return ambiguous
		}
	}
	return *live
}

func (s *Sample) hasData() bool { return s.Fault == reason.None && !s.Empty() }

// compareAge is positive if s is the better candidate for the live instance.
func (s *Sample) compareAge(other *Sample) int {
	switch {
	case s.hasData() && !other.hasData():
		return 1
	case !s.hasData() && other.hasData():
		return -1
	}
	return cmp.Or(cmp.Compare(s.Start, other.Start), cmp.Compare(s.Time, other.Time), cmp.Compare(s.Fault, other.Fault),
		cmp.Compare(s.Counter, other.Counter), cmp.Compare(s.WorkingSet, other.WorkingSet))
}

// supersedes reports whether s, the better candidate, shows that old is not the live sample.
func (s *Sample) supersedes(old *Sample, anyStart Time) bool {
	switch {
	case old.Start != 0 && old.Start < s.Start:
		return true
	case old.Time == 0 || old.Time >= s.Time:
		return false
	case old.Time < max(s.Start, anyStart), s.Time.Sub(old.Time) > Period:
		// It has not been sampled since the other began, or for longer than a live one would be.
		return true
	}
	return s.isLaterSampleOf(old)
}

// isLaterSampleOf reports whether two recent samples are of one cgroup. Otherwise both instances may still be running.
func (s *Sample) isLaterSampleOf(old *Sample) bool {
	if s.Counter < old.Counter || s.Start != old.Start {
		return false
	}
	// /metrics/resource does not give each its start time. But two instances rarely have nearly the same counter.
	return s.Start != 0 || old.Counter >= s.Counter-s.Counter/10
}
