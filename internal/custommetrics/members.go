package custommetrics

import (
	"slices"
	"sync"
	"time"

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/sample"
)

// timeToJoin is how long a Ready node is left out of a sum for want of a first value. After that it
// fails the answer, since it runs pods and the sum would be too low for good.
const timeToJoin = 10 * time.Minute

// members knows which nodes a sum must include: those that are Ready and have given a value since they
// became so. A node that was Ready before this process began may have given its values to another, and is
// taken to have. It is safe for concurrent use.
type members struct {
	metrics []string

	mu    sync.Mutex
	ready map[string]*readyNode
}

type readyNode struct {
	since sample.Instant
	// awaited has the metrics of which the node has given no value since then.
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

// isJoining reports whether a Ready node's first value is still awaited.
func (m *members) isJoining(node, metric string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	known := m.ready[node]
	return known != nil && slices.Contains(known.awaited, metric)
}
