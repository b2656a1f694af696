package scraper

import (
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

// probeInterval is how often one node, of all that have forbidden the Summary, is asked for it again.
const probeInterval = 12 * time.Second

// statsPermission follows the permission to get nodes/stats, which all nodes share. Each
// refusal costs kube-apiserver a review, so one node probes for all. The zero value is
// ready, and it is safe for concurrent use.
type statsPermission struct {
	mu                sync.Mutex
	warned            bool
	probed, grantSeen time.Time
}

// observe takes the health of a node's Summary before and after a request, and that request's outcome.
func (p *statsPermission) observe(node string, before, after health, asked endpoint, got outcome) {
	if before.failure != reason.Forbidden || !got.answered() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if asked == summaryEndpoint {
		p.grantSeen = time.Now()
	} else if after.failure == reason.Forbidden && !p.warned {
		p.warned, p.probed = true, time.Now()
		klog.Warningf("Kubelets forbid the Summary, such as that of node %s. So /metrics/resource is read, "+
			"which lacks the extras and Windows nodes' CPU. "+
			`Add the rule {apiGroups: [""], resources: [nodes/stats], verbs: [get]} to the ClusterRole of `+
			"this server, or of its --kubelet-service-account; no restart is needed", node)
	}
}

// isWorthTrying reports whether a node that forbade the Summary at some time should be asked now.
func (p *statsPermission) isWorthTrying(forbidden, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.grantSeen.After(forbidden) {
		return true
	}
	if now.Sub(p.probed) < probeInterval || now.Sub(forbidden) < probeInterval {
		return false
	}
	p.probed = now
	return true
}
