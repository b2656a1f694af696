package decode

import (
	"cmp"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// sampleOf makes one sample from all lines with the same labels. After a restart, a kubelet may list both the old and
// the new instance of a container under those labels. Then only the timestamps show which lines belong together.
func sampleOf(lines []line) sample.Sample {
	s := sample.Blank(sample.Container)
	s.Key = sample.Key{Pod: lines[0].pod, Container: lines[0].container}
	if s.Key.Pod == 0 {
		s.Kind = sample.Node
	}
	var start sample.Time
	instances := make([]sample.Sample, 0, 2)
	for _, l := range lines {
		if l.invalid && l.family != swapFamily {
			s.Fault = reason.InvalidSample
			return s
		}
		if l.family == startFamily {
			start = max(start, sample.Time(l.value))
		}
		if l.family == cpuFamily {
			instance := s
			instance.Time, instance.Counter = l.time, uint64(l.value)
			instances = append(instances, instance)
		}
	}
	if len(instances) > 0 {
		s = sample.Live(instances, start)
	}
	s.Start = start
	for i := range instances {
		other := &instances[i]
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
	if swap, unambiguous := nearestLine(lines, swapFamily, 0); unambiguous && !swap.invalid {
		s.Swap = swap.value
	}
	return s
}

// nearestLine returns the line of a family whose timestamp is closest to at. If two are equally close, one that is not
// zero is preferred. If that does not decide, the result is ambiguous.
func nearestLine(lines []line, f family, at sample.Time) (nearest line, unambiguous bool) {
	distance := func(l line) time.Duration { return l.time.Sub(at).Abs() }
	nearest, unambiguous = line{value: sample.Absent}, true
	found := false
	for _, l := range lines {
		if l.family != f {
			continue
		}
		byDistance := cmp.Compare(distance(l), distance(nearest))
		zeroLast := cmp.Compare(min(nearest.value, 1), min(l.value, 1))
		order := cmp.Or(byDistance, zeroLast)
		switch {
		case !found || order < 0:
			nearest, found, unambiguous = l, true, true
		case order == 0 && l != nearest:
			unambiguous = false
		}
	}
	return nearest, unambiguous
}
