package storage

import (
	"math/bits"
	"slices"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// table holds the series of the last response. Its user locks it.
type table struct {
	// keys is sorted, and says what each of series is. It stands apart so that a
	// search touches little memory.
	keys   []sample.Key
	series []series
}

// follow gives the table one series for each sample, in the same order. The samples must be sorted and distinct.
//
// A series that a response leaves out is dropped at once. Without a start time, that gap is all that tells a container
// from the next one of its name.
func (t *table) follow(samples []sample.Sample, now sample.Instant) {
	if slices.EqualFunc(t.keys, samples, func(key sample.Key, s sample.Sample) bool { return key == s.Key }) {
		return
	}
	next := table{keys: make([]sample.Key, len(samples)), series: make([]series, len(samples))}
	for i := range samples {
		next.keys[i] = samples[i].Key
		next.series[i] = newSeries(now)
		if known, found := t.find(samples[i].Key); found {
			next.series[i] = t.series[known]
		}
	}
	*t = next
}

// search returns where key is or would be. Keys are hashes, so a pod's place can be
// guessed; a list of all pods spends its time waiting for the memory that this touches.
func (t *table) search(key sample.Key) (int, bool) {
	guess, _ := bits.Mul64(uint64(key.Pod), uint64(len(t.keys)))
	low, high := int(guess), int(guess)
	for result := 2; low > 0 && t.keys[low-1].Pod >= key.Pod; result *= 2 {
		low = max(low-result, 0)
	}
	for result := 2; high < len(t.keys) && t.keys[high].Pod <= key.Pod; result *= 2 {
		high = min(high+result, len(t.keys))
	}
	i, exact := slices.BinarySearchFunc(t.keys[low:high], key, sample.Key.Compare)
	return low + i, exact
}

// find returns the index of a key's series. A series with no UID matches any. It comes from a response without UIDs
// that arrived before the pods were listed.
func (t *table) find(key sample.Key) (int, bool) {
	i, found := t.search(key)
	if found {
		return i, true
	}
	key.UID = 0
	return i - 1, i > 0 && t.keys[i-1] == key
}
