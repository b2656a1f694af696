package scraper

import (
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/pkg/storage"
)

type metrics struct {
	duration      *prometheus.HistogramVec
	lastRequest   *prometheus.GaugeVec
	requests      *prometheus.CounterVec
	lateness      prometheus.Histogram
	badEntries    prometheus.Counter
	panics        prometheus.Counter
	responseBytes [SourceResource + 1]prometheus.Counter
	zoneBytes     [localities]prometheus.Counter
	// summariesAcrossZones counts bytes for the doctor, which cannot read these metrics.
	summariesAcrossZones atomic.Int64
}

func newMetrics(s *Scraper) (*metrics, error) {
	m := &metrics{
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "metrics_server_kubelet_request_duration_seconds", Help: "Time that a scrape of the node took.",
		}, []string{"node"}),
		lastRequest: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "metrics_server_kubelet_last_request_time_seconds",
			Help: "Unix time at which the node's last scrape began.",
		}, []string{"node"}),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "metrics_server_kubelet_request_total", Help: "Scrapes, by whether they succeeded.",
		}, []string{"success"}),
		lateness: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "metrics_server_manager_tick_duration_seconds",
			Help:    "Time from when a node's scrape was due until it ended.",
			Buckets: bucketsAround(s.config.Resolution),
		}),
		badEntries: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "metrics_server_kubelet_bad_entries_total",
			Help: "Entries of kubelet responses that could not be read.",
		}),
		panics: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "metrics_server_scrape_panics_total", Help: "Scrapes that a panic ended.",
		}),
	}
	responseBytes := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "metrics_server_kubelet_response_bytes_total",
		Help: "Bytes received from kubelets, before decompression.",
	}, []string{"source"})
	for _, source := range []Source{SourceSummary, SourceResource} {
		m.responseBytes[source] = responseBytes.WithLabelValues(source.String())
	}
	zoneBytes := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "metrics_server_kubelet_zone_bytes_total",
		Help: "Bytes received from kubelets, by whether the node is in the server's zone.",
	}, []string{"zone"})
	for where := range localities {
		m.zoneBytes[where] = zoneBytes.WithLabelValues(where.String())
	}
	m.requests.WithLabelValues("true")
	m.requests.WithLabelValues("false")

	var errs []error
	for _, collector := range []prometheus.Collector{
		m.duration, m.lastRequest, m.requests, m.lateness, m.badEntries, m.panics, responseBytes,
		zoneBytes, newCensus(s),
	} {
		errs = append(errs, s.config.Registerer.Register(collector))
	}
	return m, errors.Join(errs...)
}

func bucketsAround(resolution time.Duration) []float64 {
	r := resolution.Seconds()
	buckets := append(slices.Clone(prometheus.DefBuckets), r/2, r, r*3/2, r*2)
	slices.Sort(buckets)
	return slices.Compact(buckets)
}

// nodeMetrics spares each scrape the search for its node's series. The zero value has none yet.
type nodeMetrics struct {
	duration    prometheus.Observer
	lastRequest prometheus.Gauge
}

func (m *metrics) countBytes(source Source, where locality, crossesZones bool, bytes int64) {
	m.responseBytes[source].Add(float64(bytes))
	m.zoneBytes[where].Add(float64(bytes))
	if source == SourceSummary && crossesZones {
		m.summariesAcrossZones.Add(bytes)
	}
}

func (m *metrics) observe(s *scrape, failure reason.Reason) {
	t := s.target
	if t.ownMetrics.duration == nil {
		t.ownMetrics = nodeMetrics{m.duration.WithLabelValues(t.name), m.lastRequest.WithLabelValues(t.name)}
	}
	t.ownMetrics.duration.Observe(time.Since(s.round.start).Seconds())
	t.ownMetrics.lastRequest.Set(float64(s.round.start.Unix()))
	m.requests.WithLabelValues(strconv.FormatBool(failure == reason.None)).Inc()
	if failure == reason.InternalError {
		m.panics.Inc()
	}
	m.lateness.Observe(sample.Now().Sub(s.round.due).Seconds())
}

func (m *metrics) forget(node string) {
	m.duration.DeleteLabelValues(node)
	m.lastRequest.DeleteLabelValues(node)
}

// census counts nodes and stored values when it is asked, so that it cannot drift.
type census struct {
	scraper       *Scraper
	points, nodes *prometheus.Desc
}

func newCensus(s *Scraper) census {
	return census{
		scraper: s,
		points: prometheus.NewDesc("metrics_server_storage_points",
			"Nodes and containers that have a value.", []string{"type"}, nil),
		nodes: prometheus.NewDesc("metrics_server_nodes", "Nodes whose last scrape succeeded, by source.",
			[]string{"source"}, nil),
	}
}

func (c census) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- c.points
	descriptions <- c.nodes
}

func (c census) Collect(collected chan<- prometheus.Metric) {
	var bySource [SourceResource + 1]int
	c.scraper.mu.Lock()
	stored := make([]*storage.Node, 0, len(c.scraper.targets))
	for _, t := range c.scraper.targets {
		stored = append(stored, t.values)
		if t.status.failure == reason.None {
			bySource[t.status.source]++
		}
	}
	c.scraper.mu.Unlock()

	nodes, containers, now := 0, 0, sample.Now()
	for _, values := range stored {
		tally := values.Tally(now)
		nodes, containers = nodes+tally.Nodes, containers+tally.Containers
	}
	collected <- prometheus.MustNewConstMetric(c.points, prometheus.GaugeValue, float64(nodes), "node")
	collected <- prometheus.MustNewConstMetric(c.points, prometheus.GaugeValue, float64(containers), "container")
	for _, source := range []Source{SourceSummary, SourceResource} {
		collected <- prometheus.MustNewConstMetric(c.nodes, prometheus.GaugeValue,
			float64(bySource[source]), source.String())
	}
}
