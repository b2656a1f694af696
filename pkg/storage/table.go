package storage

import (
	"math/bits"
	"slices"

	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

// table holds the series of the last response. Its user locks it.
type table struct {
	// keys is sorted, and says what each of series is. It stands apart so that a
	// search touches little memory.
	keys   []sample.Key
	series []series
}

// record takes distinct, sorted samples, and counts those that only it finds invalid.
//
// A series that the response leaves out is dropped at once: without a UID or a start
// time, that gap is all that tells a container from its successor.
func (t *table) record(samples []sample.Sample, a *arrival) (invalid int) {
	for i := range samples {
		samples[i].Key = t.identify(&samples[i])
	}
	t.align(samples)
	for i := range samples {
		t.series[i].update(a.read(samples[i]))
		if samples[i].Fault == reason.None && t.series[i].fault == reason.InvalidSample {
			invalid++
		}
	}
	return invalid
}

// identify returns a sample's key. /metrics/resource has no UIDs, so its sample takes
// the one that a Summary gave the same instance of the container.
func (t *table) identify(s *sample.Sample) sample.Key {
	if s.Key.UID != 0 || s.Start == 0 {
		return s.Key
	}
	for i, _ := t.search(s.Key); i < len(t.keys) && t.keys[i].SameName(s.Key); i++ {
		if e := &t.series[i]; e.start.Seconds() == s.Start.Seconds() && s.Counter >= e.latest.counter-counterRounding {
			return t.keys[i]
		}
	}
	return s.Key
}

// align makes t.series[i] the series of samples[i], and drops all others.
func (t *table) align(samples []sample.Sample) {
	if slices.EqualFunc(t.keys, samples, func(key sample.Key, s sample.Sample) bool { return key == s.Key }) {
		return
	}
	keys, aligned := make([]sample.Key, len(samples)), make([]series, len(samples))
	for i := range samples {
		keys[i], aligned[i] = samples[i].Key, newSeries()
		if known := t.find(samples[i].Key); known != nil {
			aligned[i] = *known
		}
	}
	t.keys, t.series = keys, aligned
}

// search returns where key is or would be. Keys are hashes, so a pod's place can be
// guessed; a list of all pods spends its time waiting for the memory that this touches.
func (t *table) search(key sample.Key) (int, bool) {
	guess, _ := bits.Mul64(uint64(key.Pod), uint64(len(t.keys)))
	low, high := int(guess), int(guess)
	for step := 2; low > 0 && t.keys[low-1].Pod >= key.Pod; step *= 2 {
		low = max(low-step, 0)
	}
	for step := 2; high < len(t.keys) && t.keys[high].Pod <= key.Pod; step *= 2 {
		high = min(high+step, len(t.keys))
	}
	i, exact := slices.BinarySearchFunc(t.keys[low:high], key, sample.Key.Compare)
	return low + i, exact
}

// find returns the series of that key. A missing UID, on either side, matches
// any UID as long as the name is unique.
func (t *table) find(key sample.Key) *series {
	i, exact := t.search(key)
	if exact {
		return &t.series[i]
	}
	named := func(i int) bool {
		return 0 <= i && i < len(t.keys) && t.keys[i].SameName(key)
	}
	switch {
	case key.UID == 0 && named(i) && !named(i+1):
		return &t.series[i]
	case named(i-1) && t.keys[i-1].UID == 0 && !named(i):
		return &t.series[i-1]
	}
	return nil
}
