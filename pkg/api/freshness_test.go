package api

import (
	"net/http"
	"testing"
	"time"

	"github.com/metricsserver/metrics-server/test/harness/must"
)

func TestFreshnessGoesByTheItemsOwnTimestamp(t *testing.T) {
	f := newFixture(t, extras{}).populate(2)
	age := func() float64 { return time.Since(time.Unix(sampled.Seconds(), 0)).Seconds() }
	least := age()
	f.expect(v1Path+"/pods", http.StatusOK, `"p1"`)
	f.expect(v1Path+"/nodes/a", http.StatusOK, `"cpu"`)
	for _, family := range must.Get(f.registry.Gather()) {
		if family.GetName() == "metrics_server_api_metric_freshness_seconds" {
			served := family.GetMetric()[0].GetHistogram()
			if mean := served.GetSampleSum() / 3; served.GetSampleCount() != 3 || mean < least || mean > age() {
				t.Errorf("got %d items with a mean age of %f s, want 3 of %f s", served.GetSampleCount(), mean, least)
			}
			return
		}
	}
	t.Error("the metric is missing")
}
