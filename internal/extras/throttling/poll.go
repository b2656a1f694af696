package throttling

import (
	"context"
	"errors"
	"io"
	"net/url"
	"slices"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/metricsserver/metrics-server/internal/common/panics"
	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

const path = "/metrics/cadvisor"

// Fetch requests a path from a node's kubelet, and passes the body to read, which may stop early. If it returns an
// error, it also returns the reason for it.
type Fetch func(ctx context.Context, node, path, query string, read func(io.Reader) error) (reason.Reason, error)

// Run fills the store until ctx ends. It asks each node once per interval, and spreads the requests evenly. A request
// times out after a quarter of the interval, so at most about a quarter of the nodes have one in progress.
func (s *Store) Run(ctx context.Context, nodes *inventory.Inventory, fetch Fetch) {
	var requests sync.WaitGroup
	defer requests.Wait()
	for !nodes.Synced() {
		pause(ctx, 100*time.Millisecond)
		if ctx.Err() != nil {
			return
		}
	}
	// Give the scraper time to find the address at which each kubelet answers.
	pause(ctx, s.interval/4)
	for ctx.Err() == nil {
		var names []string
		for _, node := range nodes.Nodes() {
			names = append(names, node.Name)
		}
		s.forgetAllBut(names)
		for _, name := range names {
			requests.Go(func() {
				panicked := panics.Contain("reading throttling", func() { s.poll(ctx, nodes, name, fetch) })
				if panicked != nil {
					s.fail(name, reason.InternalError)
				}
			})
			pause(ctx, s.interval/time.Duration(len(names)))
			if ctx.Err() != nil {
				return
			}
		}
		if len(names) == 0 {
			pause(ctx, s.interval)
		}
	}
}

// pause returns early if ctx ends.
func pause(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

func (s *Store) poll(ctx context.Context, nodes *inventory.Inventory, name string, fetch Fetch) {
	why := whyNotAsked(nodes, name)
	if why != reason.None {
		s.skip(name, why)
		return
	}
	request, cancel := context.WithTimeout(ctx, s.interval/4)
	defer cancel()
	r, reused := s.readers.Get().(*reader)
	if !reused {
		r = newReader()
	}
	defer s.readers.Put(r)
	// Kubelets before 1.37 ignore the query.
	query := url.Values{"name[]": {periodsFamily, throttledFamily}}.Encode()
	why, err := fetch(request, name, path, query, r.keepFamilies)
	var samples map[cgroup]counters
	if errors.Is(err, errTooLarge) {
		why = reason.ReplyTooLarge
	} else if err == nil {
		why = reason.BadReply
		samples, err = r.parse()
	}
	if err == nil {
		s.record(name, samples, sample.Now())
		return
	}
	// Log a failure only when it begins, or when its reason changes.
	before, _ := s.stateOf(name)
	if before.failure != why && why != reason.WaitingForScrape && ctx.Err() == nil {
		klog.InfoS("Cannot read throttling", "node", name, "reason", why.String(),
			"detail", reason.Printable(err.Error(), 300))
	}
	s.fail(name, why)
}

// whyNotAsked returns reason.None if the node's kubelet should be asked. Otherwise it returns the reason to show for a
// pod with a CPU limit on that node.
func whyNotAsked(nodes *inventory.Inventory, name string) reason.Reason {
	node := nodes.Node(name)
	switch {
	case node == nil:
		return reason.NodeUnknown
	case !node.Selected:
		return reason.OutsideSelector
	case node.Machine.Windows:
		return reason.NoThrottlingStats
	case !hasCPULimit(nodes, name):
		// A pod with a limit may arrive before the next round.
		return reason.WaitingForScrape
	}
	return reason.None
}

func hasCPULimit(nodes *inventory.Inventory, node string) bool {
	for pod := range nodes.Pods(inventory.PodQuery{Node: node}) {
		if slices.ContainsFunc(pod.Running, func(c inventory.Container) bool {
			resources := pod.Resources.Value()
			return resources.PodLimits.CPU > 0 || resources.LimitsOf(c.Name).CPU > 0
		}) {
			return true
		}
	}
	return false
}
