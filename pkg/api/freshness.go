package api

import (
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/metricsserver/metrics-server/internal/mono"
	"github.com/metricsserver/metrics-server/internal/usage"
)

const ageBuckets = 20

// freshness is a histogram of the ages of the items served. It takes a whole
// response at once, where the library's takes three atomic steps for each item.
type freshness struct {
	description *prometheus.Desc
	bounds      []float64

	mu    sync.Mutex
	total ages
}

// ages counts items by their age. The last count is of those beyond all bounds.
type ages struct {
	bounds  []float64
	now     mono.Instant
	counts  [ageBuckets + 1]uint64
	seconds float64
}

func newFreshness() *freshness {
	return &freshness{
		description: prometheus.NewDesc("metrics_server_api_metric_freshness_seconds", "Time since the arrival of the sample behind each item served.", nil, nil),
		bounds:      prometheus.ExponentialBuckets(1, 1.364, ageBuckets),
	}
}

func (f *freshness) begin() ages { return ages{bounds: f.bounds, now: mono.Now()} }

func (a *ages) add(item *usage.Item) {
	// A sample may arrive while a list is being made.
	age := max(a.now.Sub(item.Updated), 0).Seconds()
	bucket, _ := slices.BinarySearch(a.bounds, age)
	a.counts[bucket]++
	a.seconds += age
}

func (f *freshness) observe(served *ages) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for bucket, count := range served.counts {
		f.total.counts[bucket] += count
	}
	f.total.seconds += served.seconds
}

func (f *freshness) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- f.description }

func (f *freshness) Collect(collected chan<- prometheus.Metric) {
	f.mu.Lock()
	total := f.total
	f.mu.Unlock()
	buckets, count := make(map[float64]uint64, ageBuckets), uint64(0)
	for bucket, bound := range f.bounds {
		count += total.counts[bucket]
		buckets[bound] = count
	}
	collected <- prometheus.MustNewConstHistogram(f.description, count+total.counts[ageBuckets], total.seconds, buckets)
}
