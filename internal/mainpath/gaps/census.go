package gaps

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// In a cluster with more than largeCluster pods, a count is reused for the time recountAfter.
const (
	largeCluster = 10_000
	recountAfter = 10 * time.Second
)

// Census counts the whole cluster when it is asked, by listing as a client would. It is a prometheus.Collector,
// and safe for concurrent use.
type Census struct {
	nodeSource, podSource                   usage.Source
	failingNodes, withheldPods, newPodsOnly *prometheus.Desc

	mu          sync.Mutex
	nodes, pods Count
	// reuseUntil is zero in a small cluster.
	reuseUntil time.Time
}

// NewCensus returns a census of the given nodes and pods.
func NewCensus(nodes, pods usage.Source) *Census {
	byReason := []string{"reason"}
	return &Census{
		nodeSource: nodes, podSource: pods,
		failingNodes: prometheus.NewDesc("metrics_server_failing_nodes",
			"Selected nodes whose last scrape failed or that have no value, by reason.", byReason, nil),
		withheldPods: prometheus.NewDesc("metrics_server_withheld_pods",
			"Running pods that have no metrics, by reason.", byReason, nil),
		newPodsOnly: prometheus.NewDesc("metrics_server_withheld_new_pods",
			"Withheld pods with a container that started in the last 3 minutes, and that the kubelet has not reported.",
			byReason, nil),
	}
}

// take counts the cluster, or reuses a recent count. Callers share the results, and must not change them.
func (c *Census) take() (nodes, pods Count) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := time.Now(); !now.Before(c.reuseUntil) {
		c.nodes, c.pods = Of(c.nodeSource(usage.Query{})), Of(c.podSource(usage.Query{}))
		if c.pods.isLarge() {
			c.reuseUntil = now.Add(recountAfter)
		}
	}
	return c.nodes, c.pods
}

// Describe implements prometheus.Collector.
func (c *Census) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- c.failingNodes
	descriptions <- c.withheldPods
	descriptions <- c.newPodsOnly
}

// Collect exports every reason that can apply, even with the value zero, so that an alert's series always exists.
func (c *Census) Collect(collected chan<- prometheus.Metric) {
	gauge := func(of *prometheus.Desc, why reason.Reason, value int) {
		collected <- prometheus.MustNewConstMetric(of, prometheus.GaugeValue, float64(value), why.String())
	}
	// These reasons never cause a gap in CPU and memory.
	skipped := []reason.Reason{
		reason.NotRunning, reason.NoFullSummary, reason.HostNetwork, reason.NotMounted, reason.PressureOff,
	}
	onlyPods := []reason.Reason{reason.OutsideSelector, reason.NodeUnknown, reason.StaleInventory}
	nodes, pods := c.take()
	for why := range reason.All() {
		if slices.Contains(skipped, why) {
			continue
		}
		gauge(c.withheldPods, why, pods.of(why).count)
		if !slices.Contains(onlyPods, why) {
			gauge(c.failingNodes, why, nodes.of(why).count)
		}
	}
	unreported := pods.of(reason.NotReported)
	gauge(c.newPodsOnly, reason.NotReported, unreported.count-unreported.lasting)
}
