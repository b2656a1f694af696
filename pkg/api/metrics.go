package api

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
	"github.com/metricsserver/metrics-server/internal/usage"
)

// freshness counts how old each served item is by its own timestamp. A node's wrong
// clock shows in it, as it does to a client.
type freshness struct{ prometheus.Histogram }

func (f freshness) observe(served ...sample.Time) {
	now := time.Now()
	for _, at := range served {
		f.Observe(now.Sub(usage.Timestamp(at).Time).Seconds())
	}
}

func registerMetrics(registerer prometheus.Registerer, join *usage.Join) (freshness, error) {
	served := freshness{prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "metrics_server_api_metric_freshness_seconds", Help: "Time of the request less the timestamp of each item served.",
		Buckets: prometheus.ExponentialBuckets(1, 1.364, 20),
	})}
	return served, errors.Join(registerer.Register(served), registerer.Register(gaps{
		join: join,
		nodes: prometheus.NewDesc("metrics_server_failing_nodes",
			"Selected nodes whose last scrape failed or that have no value, by reason.", []string{"reason"}, nil),
		pods: prometheus.NewDesc("metrics_server_withheld_pods",
			"Running pods that have no metrics, by reason.", []string{"reason"}, nil),
	}))
}

// gaps counts what is missing by asking as a client would, so that the counts
// and the answers cannot disagree.
type gaps struct {
	join        *usage.Join
	nodes, pods *prometheus.Desc
}

func (g gaps) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- g.nodes
	descriptions <- g.pods
}

func (g gaps) Collect(collected chan<- prometheus.Metric) {
	var nodes, pods [reason.Count]int
	for item, absence := range g.join.Nodes(usage.Query{}) {
		// A node counts from its first failure, while its last values are still served.
		if failure, _ := g.join.Store.Node(item.Name).Failure(); failure != reason.None {
			absence.Reason = failure
		}
		nodes[absence.Reason]++
	}
	for _, absence := range g.join.Pods(usage.Query{}) {
		pods[absence.Reason]++
	}
	for why := range reason.All() {
		if why == reason.NotRunning || why == reason.NoFullSummary || why == reason.HostNetwork || why == reason.NotMounted {
			continue
		}
		if why != reason.OutsideSelector && why != reason.NodeUnknown {
			collected <- prometheus.MustNewConstMetric(g.nodes, prometheus.GaugeValue, float64(nodes[why]), why.String())
		}
		collected <- prometheus.MustNewConstMetric(g.pods, prometheus.GaugeValue, float64(pods[why]), why.String())
	}
}
