package api

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/metricsserver/metrics-server/internal/usage"
)

func TestFreshnessIsCountedAsByTheLibrary(t *testing.T) {
	ours, random := newFreshness(), rand.New(rand.NewPCG(1, 0))
	library := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "reference", Buckets: prometheus.ExponentialBuckets(1, 1.364, 20)})
	for range 20 {
		served := ours.begin()
		for range 50 {
			// Whole seconds hit the first bound exactly.
			age := time.Duration(random.IntN(1+random.IntN(900))) * time.Second
			served.add(&usage.Item{Updated: served.now.Add(-age)})
			library.Observe(age.Seconds())
		}
		ours.observe(&served)
	}
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(ours, library)
	families := must(registry.Gather())
	got, want := families[0].GetMetric()[0].GetHistogram(), families[1].GetMetric()[0].GetHistogram()
	if diff := cmp.Diff(want, got, protocmp.Transform(), protocmp.IgnoreFields(want, "created_timestamp")); diff != "" {
		t.Errorf("(-library +ours)\n%s", diff)
	}
}
