package storage

import (
	"slices"

	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

// distinct sorts samples by key, in place, and leaves one of each key.
func distinct(samples []sample.Sample) []sample.Sample {
	slices.SortFunc(samples, func(a, b sample.Sample) int { return a.Key.Compare(b.Key) })
	kept := samples[:0]
	for len(samples) > 0 {
		n := 1
		for n < len(samples) && samples[n].Key == samples[0].Key {
			n++
		}
		kept = append(kept, liveInstance(samples[:n]))
		samples = samples[n:]
	}
	return kept
}

// liveInstance picks, from samples of one name, the instance that started last.
// The result does not depend on their order.
func liveInstance(rivals []sample.Sample) sample.Sample {
	if len(rivals) == 1 {
		return rivals[0]
	}
	var lastStart sample.Time
	for i := range rivals {
		lastStart = max(lastStart, rivals[i].Start)
	}
	live := sample.Blank(rivals[0].Kind)
	live.Key = rivals[0].Key
	found := false
	for _, rival := range rivals {
		ended := rival.Start != 0 && rival.Start < lastStart || rival.Start == 0 && rival.Time != 0 && rival.Time < lastStart
		switch {
		case ended, rival.Fault == reason.None && rival.Empty():
		case !found:
			live, found = rival, true
		case rival != live:
			live.Fault = reason.AmbiguousSample
			return live
		}
	}
	return live
}
