package scraper

import (
	"context"
	"errors"
	"net"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/internal/mainpath/kubelet"
	"github.com/metricsserver/metrics-server/test/harness/fill"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

func TestAServerShortOfCPUStartsNoMoreScrapesThanItCanFinish(t *testing.T) {
	const nodes, cpuForEach = 2000, 10 * time.Millisecond
	for podsListed, mostAtOnce := range map[bool]int64{true: 2 * safeAtOnce, false: 32} {
		synctest.Test(t, func(t *testing.T) {
			var sharing, finished, timedOut, beyond atomic.Int64
			dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
				atOnce := sharing.Add(1)
				defer sharing.Add(-1)
				if atOnce > mostAtOnce {
					beyond.Add(1)
				}
				select {
				case <-time.After(time.Duration(atOnce) * cpuForEach):
					finished.Add(1)
				case <-ctx.Done():
					timedOut.Add(1)
				}
				return nil, errors.New("offline")
			}
			s := newOffline(must.Get(kubelet.NewClient(kubelet.Config{REST: &rest.Config{Dial: dial}})))
			if s.runQueue = func() uint64 { return uint64(sharing.Load()) }; podsListed {
				fill.Inventory(s.config.Inventory, nil, nil)
			}
			for i := range nodes {
				s.config.Inventory.SetNode(nodeAt(i, addressOf(i)))
			}
			go s.Run(t.Context())
			time.Sleep(nodes*cpuForEach + 5*time.Second)
			if finished.Load() < nodes || timedOut.Load()+beyond.Load() > 0 {
				t.Errorf("with pods listed %t, %d scrapes finished, %d timed out, and %d began beside %d others",
					podsListed, finished.Load(), timedOut.Load(), beyond.Load(), mostAtOnce)
			}
		})
	}
}

func TestTheRuntimeReportsItsRunQueue(t *testing.T) {
	var stop atomic.Bool
	defer stop.Store(true)
	for range 2 * longRunQueue {
		go func() {
			for !stop.Load() {
				runtime.Gosched()
			}
		}()
	}
	must.Eventually(t, func(context.Context) error {
		if runnableGoroutines() == 0 {
			return errors.New("no goroutine is said to wait")
		}
		return nil
	})
}
