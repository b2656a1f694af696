package custommetrics

import (
	"slices"
	"sync"
	"time"

	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// timeToJoin is how long a sum may leave out a Ready node that has not given its first value. After that, the request
// fails. The node runs pods, so the sum would otherwise stay too low.
const timeToJoin = 10 * time.Minute

// members knows which nodes a sum must include: those that are Ready, and have given a value since they became Ready. A
// node that was already Ready when this process started is a member at once, because an earlier process may have served
// its values. It is safe for concurrent use.
type members struct {
	metrics []string

	mu    sync.Mutex
	ready map[string]*readyNode
}

type readyNode struct {
	// since is when the node was first seen to be Ready.
	since sample.Instant
	// awaited has the metrics for which the node has not yet given a value.
	awaited []string
}

func newMembers(metrics []string) *members {
	return &members{metrics: metrics, ready: map[string]*readyNode{}}
}

func (m *members) update(name string, nodes *inventory.Inventory, hasValue func(*inventory.Node, string) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	node := nodes.Node(name)
	if node == nil || !node.Ready {
		delete(m.ready, name)
		return
	}
	known := m.ready[name]
	if known == nil {
		known = &readyNode{since: sample.Now()}
		m.ready[name] = known
		if nodes.Synced() {
			known.awaited = slices.Clone(m.metrics)
		}
	}
	known.awaited = slices.DeleteFunc(known.awaited, func(metric string) bool { return hasValue(node, metric) })
	if sample.Now().Sub(known.since) > timeToJoin {
		known.awaited = nil
	}
}

func (m *members) isReady(node string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ready[node] != nil
}

// isJoining reports whether a Ready node has not yet given its first value of a metric.
func (m *members) isJoining(node, metric string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	known := m.ready[node]
	return known != nil && slices.Contains(known.awaited, metric)
}
