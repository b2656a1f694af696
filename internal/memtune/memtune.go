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
	minHeadroomPercent = 30
	// Requests do make garbage. While collections come less than busyInterval
	// apart, more headroom spares most of their cost.
	busyHeadroom        = 20 << 20
	busyHeadroomPercent = 100
	maxHeadroomPercent  = 150
	busyInterval        = 3 * time.Second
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
	var pace collectionPace
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/cycles/total:gc-cycles"}}
	wait.UntilWithContext(ctx, func(context.Context) {
		if os.Getenv("GOMEMLIMIT") == "" && time.Since(limitRead) >= limitInterval {
			limit, limitRead = followLimit(limit), time.Now()
		}
		if os.Getenv("GOGC") == "" {
			metrics.Read(heap)
			if wanted := percentFor(heap[0].Value.Uint64(), pace.busy(heap[1].Value.Uint64(), time.Now())); wanted != percent {
				percent = wanted
				debug.SetGCPercent(percent)
			}
		}
	}, time.Second)
}

// percentFor moves in steps of ten, since each change stops the world.
func percentFor(liveBytes uint64, busy bool) int {
	var headroom, floor uint64 = minHeadroom, minHeadroomPercent
	if busy {
		headroom, floor = busyHeadroom, busyHeadroomPercent
	}
	return int(min(max(100*headroom/max(liveBytes, 1)/10*10, floor), maxHeadroomPercent))
}

// collectionPace follows how often the collector runs. The zero value is idle.
type collectionPace struct {
	cycles         uint64
	last, previous time.Time
}

func (p *collectionPace) busy(cycles uint64, now time.Time) bool {
	if cycles > p.cycles {
		p.previous, p.last = p.last, now
	}
	p.cycles = cycles
	return p.last.Sub(p.previous) < busyInterval && now.Sub(p.last) < busyInterval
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
