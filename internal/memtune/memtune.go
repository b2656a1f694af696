// Package memtune fits the garbage collector to this server. Setting GOGC or
// GOMEMLIMIT in the environment overrides the matching part.
package memtune

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

const (
	// Scraping makes little garbage, so a large heap needs little headroom. A
	// small one needs a floor, or requests would set off a collection each.
	minHeadroom        = 12 << 20
	minHeadroomPercent = 20
	// limitShare leaves room for what the runtime does not count.
	limitShare = 0.9
	// limitInterval is how often a container's limit is read, since it can be resized.
	limitInterval = time.Minute
)

// Run adjusts the collector until ctx ends.
func Run(ctx context.Context) {
	var percent int
	var limit uint64
	var limitRead time.Time
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	wait.UntilWithContext(ctx, func(context.Context) {
		if os.Getenv("GOMEMLIMIT") == "" && time.Since(limitRead) >= limitInterval {
			limit, limitRead = followLimit(limit), time.Now()
		}
		if os.Getenv("GOGC") == "" {
			metrics.Read(live)
			if wanted := percentFor(live[0].Value.Uint64()); wanted != percent {
				percent = wanted
				debug.SetGCPercent(percent)
			}
		}
	}, time.Second)
}

// percentFor moves in steps of ten, since each change stops the world.
func percentFor(liveBytes uint64) int {
	return int(min(max(100*minHeadroom/max(liveBytes, 1)/10*10, minHeadroomPercent), 100))
}

// followLimit returns the container's memory limit, having applied it if it changed.
func followLimit(known uint64) uint64 {
	limit, err := memlimit.FromCgroup()
	if err != nil && !errors.Is(err, memlimit.ErrNoLimit) {
		klog.V(2).InfoS("Cannot read the container's memory limit", "err", err)
	}
	if err != nil || limit == known {
		return known
	}
	soft := int64(float64(limit) * limitShare)
	debug.SetMemoryLimit(soft)
	klog.InfoS("Derived GOMEMLIMIT from the container's memory limit", "limitBytes", limit, "gomemlimitBytes", soft)
	return limit
}
