package decode

import (
	"cmp"
	"time"

	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

// sampleOf makes one sample of the lines with one set of labels. Where they
// describe several instances, only their times say which lines belong together.
func sampleOf(lines []line) sample.Sample {
	s := sample.Blank(sample.Container)
	s.Key = sample.Key{Pod: lines[0].pod, Container: lines[0].container}
	if s.Key.Pod == 0 {
		s.Kind = sample.Node
	}
	var start sample.Time
	rivals := make([]sample.Sample, 0, 2)
	for _, l := range lines {
		if l.garbled && l.family != swapFamily {
			s.Fault = reason.InvalidSample
			return s
		}
		if l.family == startFamily {
			start = max(start, sample.Time(l.value))
		}
		if l.family == cpuFamily {
			rival := s
			rival.Time, rival.Counter = l.time, uint64(l.value)
			rivals = append(rivals, rival)
		}
	}
	if len(rivals) > 0 {
		s = sample.Live(rivals, start)
	}
	s.Start = start
	for i := range rivals {
		other := &rivals[i]
		if other.Time == s.Time && other.Counter == s.Counter {
			continue
		}
		// A kubelet writes one start time for a name. It is this instance's only if the other had ended by then.
		if other.Empty() || other.Time >= start {
			s.Start = 0
		}
		s.HasTwin = s.HasTwin || other.Empty() || s.Time.Sub(other.Time) <= sample.Period
	}
	memory, unambiguous := nearestLine(lines, memoryFamily, s.Time)
	if s.Fault != reason.None || !unambiguous {
		s.Time, s.Counter, s.Fault = 0, sample.NoCounter, reason.AmbiguousSample
		return s
	}
	s.Time, s.WorkingSet = cmp.Or(s.Time, memory.time), memory.value
	if swap, unambiguous := nearestLine(lines, swapFamily, 0); unambiguous && !swap.garbled {
		s.Swap = swap.value
	}
	return s
}

// nearestLine returns the family's line that is closest to a time. Of two that are
// as close, a zero loses.
func nearestLine(lines []line, f family, at sample.Time) (nearest line, unambiguous bool) {
	distance := func(l line) time.Duration { return l.time.Sub(at).Abs() }
	nearest, unambiguous = line{value: sample.Absent}, true
	found := false
	for _, l := range lines {
		if l.family != f {
			continue
		}
		switch order := cmp.Or(cmp.Compare(distance(l), distance(nearest)),
			cmp.Compare(min(nearest.value, 1), min(l.value, 1))); {
		case !found || order < 0:
			nearest, found, unambiguous = l, true, true
		case order == 0 && l != nearest:
			unambiguous = false
		}
	}
	return nearest, unambiguous
}
