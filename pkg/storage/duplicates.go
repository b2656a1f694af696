package storage

import (
	"slices"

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
		kept = append(kept, sample.Live(samples[:n], 0))
		samples = samples[n:]
	}
	return kept
}
