package server

import (
	"context"
	"fmt"
	"math"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

// otherFiles is how many files are needed besides one for each node: for clients, for kube-apiserver, and for trying a
// node's second address.
const otherFiles = 100

// watchOpenFiles warns if the limit on open files is too low for the number of nodes. It warns at most once.
func (s *Server) watchOpenFiles(ctx context.Context, on extraRequests) {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return
	}
	// The only error of these polls is that ctx has ended.
	_ = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true,
		func(context.Context) (bool, error) { return s.inventory.Synced() || s.selectedNodes() > 0, nil })
	_ = wait.PollUntilContextCancel(ctx, time.Minute, true, func(context.Context) (bool, error) {
		warning := tooFewFiles(int(min(limit.Cur, math.MaxInt32)), s.selectedNodes(), on)
		if warning != "" {
			klog.Warning(warning)
		}
		return warning != "", nil
	})
}

// extraRequests says which extras are on that open their own connections. Each such connection lasts for one request.
type extraRequests struct{ throttling, fullSummary bool }

func tooFewFiles(limit, nodes int, on extraRequests) (warning string) {
	needed := nodes + otherFiles
	if on.throttling {
		// A request may take a quarter of the interval.
		needed += nodes / 4
	}
	if on.fullSummary {
		// By default, a request may take 10 s of 30.
		needed += nodes / 3
	}
	if needed <= limit {
		return ""
	}
	// Go has already raised the soft limit to the hard one, and a pod's spec has no field for that.
	return fmt.Sprintf("This process may open %d files, and %d nodes need %d, so some may lack metrics "+
		"[out_of_resources]. Raise the hard limit that the container runtime gives to containers (LimitNOFILE in its "+
		"systemd unit), and restart the runtime and this pod; or scrape fewer nodes, with --node-selector",
		limit, nodes, needed)
}
