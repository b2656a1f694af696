package readiness

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"
)

// minProbePause bounds the requests that scrapes of /metrics can cause.
const minProbePause = 2 * time.Second

// Monitor exports whether this replica is ready, and whether the API answers through kube-apiserver. Alerts cannot
// use kube-apiserver's own metrics for that, because a managed cluster may not provide them.
//
// It is a prometheus.Collector. Each scrape gets the last result of the probe and starts the next, so that a scrape
// never waits, and a server that nobody monitors sends no requests.
type Monitor struct {
	ready, available *prometheus.Desc
	isReady          func() bool
	probe            *peerProbe

	scraped chan struct{}
	// answered is nil until the first probe has ended.
	answered atomic.Pointer[bool]
}

// NewMonitor returns the monitor of a replica. isReady says whether all its readiness checks pass.
func NewMonitor(client rest.Interface, isReady func() bool) *Monitor {
	return &Monitor{
		ready: prometheus.NewDesc("metrics_server_ready", "1 if this replica passes its readiness checks.", nil, nil),
		available: prometheus.NewDesc("metrics_server_api_available",
			"1 if some replica answered this one's last request for metrics.k8s.io through kube-apiserver.", nil, nil),
		isReady: isReady, probe: newPeerProbe(client), scraped: make(chan struct{}, 1),
	}
}

// Run probes after scrapes, until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.scraped:
		}
		// No handler looks for this probe's ID, so an answer from this replica also counts as anotherReplica.
		answered := m.probe.ask(ctx) == anotherReplica
		m.answered.Store(&answered)
		sleep(ctx, minProbePause)
	}
}

// Describe implements prometheus.Collector.
func (m *Monitor) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- m.ready
	descriptions <- m.available
}

// Collect implements prometheus.Collector.
func (m *Monitor) Collect(collected chan<- prometheus.Metric) {
	collected <- gauge(m.ready, m.isReady())
	if answered := m.answered.Load(); answered != nil {
		collected <- gauge(m.available, *answered)
	}
	select {
	case m.scraped <- struct{}{}:
	default:
	}
}

func gauge(description *prometheus.Desc, isTrue bool) prometheus.Metric {
	value := 0.0
	if isTrue {
		value = 1
	}
	return prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value)
}
