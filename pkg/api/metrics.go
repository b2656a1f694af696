package api

import (
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/metricsserver/metrics-server/internal/mainpath/gaps"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// ownMetrics is what the API says about itself on /metrics.
type ownMetrics struct {
	freshness prometheus.Histogram
	panics    prometheus.Counter
}

func registerMetrics(registerer prometheus.Registerer, census *gaps.Census) (*ownMetrics, error) {
	m := &ownMetrics{
		freshness: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "metrics_server_api_metric_freshness_seconds",
			Help:    "Age of each item when it is served, by the item's own timestamp.",
			Buckets: prometheus.ExponentialBuckets(1, 1.364, 20),
		}),
		panics: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "metrics_server_api_panics_total", Help: "Responses and watches that a panic ended.",
		}),
	}
	return m, errors.Join(registerer.Register(m.freshness), registerer.Register(m.panics), registerer.Register(census))
}

// observeFreshness uses each item's own timestamp. So if a node's clock is wrong, the metric shows what a client sees.
func (m *ownMetrics) observeFreshness(served ...*usage.Item) {
	now := time.Now()
	for _, item := range served {
		m.freshness.Observe(now.Sub(usage.Timestamp(item.Time).Time).Seconds())
	}
}

// countPanics counts panics and passes them on. The library has already logged them, and net/http ends the response.
func (m *ownMetrics) countPanics(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		defer func() {
			if cause := recover(); cause != nil {
				// The library also panics to abort a response that has timed out.
				if err, _ := cause.(error); !errors.Is(err, http.ErrAbortHandler) {
					m.panics.Inc()
				}
				panic(cause)
			}
		}()
		next.ServeHTTP(w, request)
	})
}
