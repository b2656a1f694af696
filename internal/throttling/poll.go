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

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/panics"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

const path = "/metrics/cadvisor"

// Fetch gets a path from a node's kubelet, and hands the body to read, which may stop before its end.
// With an error it says whose fault that is.
type Fetch func(ctx context.Context, node, path, query string, read func(io.Reader) error) (reason.Reason, error)

// Run fills the store until ctx ends. Each round spreads its requests evenly over the interval, and each
// request ends within a quarter of it, which bounds how many are under way.
func (s *Store) Run(ctx context.Context, nodes *inventory.Inventory, fetch Fetch) {
	var requests sync.WaitGroup
	defer requests.Wait()
	for !nodes.Synced() {
		if !pause(ctx, 100*time.Millisecond) {
			return
		}
	}
	// By then the scraper has found where each kubelet answers.
	if !pause(ctx, s.interval/4) {
		return
	}
	for {
		var names []string
		for _, node := range nodes.Nodes() {
			names = append(names, node.Name)
		}
		s.forgetAllBut(names)
		for _, name := range names {
			requests.Go(func() {
				if panics.Contain("reading throttling", func() { s.poll(ctx, nodes, name, fetch) }) != nil {
					s.fail(name, reason.InternalError)
				}
			})
			if !pause(ctx, s.interval/time.Duration(len(names))) {
				return
			}
		}
		if len(names) == 0 && !pause(ctx, s.interval) {
			return
		}
	}
}

func pause(ctx context.Context, length time.Duration) (goOn bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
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
	if before, _ := s.stateOf(name); before.failure != why && why != reason.WaitingForScrape && ctx.Err() == nil {
		klog.InfoS("Cannot read throttling", "node", name, "reason", why.String(),
			"detail", reason.Printable(err.Error(), 300))
	}
	s.fail(name, why)
}

// whyNotAsked returns the reason that a pod with a limit gets, until the next round.
func whyNotAsked(nodes *inventory.Inventory, name string) reason.Reason {
	switch node := nodes.Node(name); {
	case node == nil:
		return reason.NodeUnknown
	case !node.Selected:
		return reason.OutsideSelector
	case node.Machine.Windows:
		return reason.NoThrottlingStats
	case !hasCPULimit(nodes, name):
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
