package scraper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/internal/kubelet"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

// cannedKubelets answers each request with the Summary that it returns for the node.
type cannedKubelets func(node string) string

func (k cannedKubelets) Get(_ context.Context, r kubelet.Request, read func(io.Reader) error) (kubelet.Response, error) {
	return kubelet.Response{Address: r.Addresses[0], Sent: sample.Now(), Received: sample.Now()}, read(strings.NewReader(k(r.Node)))
}

func (cannedKubelets) Disconnect(string) {}

func TestAPanicCostsOneNodeOneScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var broken atomic.Bool
		began := time.Now().Add(-time.Hour)
		s := startWith(t, 2, cannedKubelets(func(node string) string {
			if node == "node-1" && broken.Load() {
				panic("a bug")
			}
			return fmt.Sprintf(`{"node":{"startTime":%q,"cpu":{"time":%q,"usageCoreNanoSeconds":%d,"usageNanoCores":1000000000},"memory":{"workingSetBytes":7}}}`,
				began.Format(time.RFC3339), time.Now().Format(time.RFC3339Nano), time.Since(began))
		}))
		for i, want := range []reason.Reason{reason.None, reason.InternalError, reason.None} {
			broken.Store(want != reason.None)
			time.Sleep(resolution)
			synctest.Wait()
			healthy, other := s.config.Store.Node("node-0").Value(sample.Key{}, sample.Now()), s.config.Store.Node("node-1").Value(sample.Key{}, sample.Now())
			if healthy.Reason != reason.None || other.Reason != want {
				t.Errorf("step %d: got %s and %s, want none and %s", i, healthy.Reason, other.Reason, want)
			}
		}
		if panics := testutil.ToFloat64(s.metrics.panics); panics != 1 {
			t.Errorf("%v panics were counted, want 1", panics)
		}
	})
}

func TestTheAddressThatWorkedIsTriedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dialed dials
		dialed.at = map[string][]time.Time{}
		s := startWith(t, 0, must(kubelet.NewClient(kubelet.Config{PlainHTTP: true, REST: &rest.Config{Dial: func(ctx context.Context, _, address string) (net.Conn, error) {
			if dialed.take(ctx, address, 0); address == "127.0.0.1:0" {
				return nil, errors.New("offline")
			}
			ours, theirs := net.Pipe()
			return ours, theirs.Close()
		}}})))
		node := nodeAt(0, "127.0.0.1")
		node.Status.Addresses = append(node.Status.Addresses, nodeAt(0, "127.0.0.2").Status.Addresses...)
		s.config.Inventory.SetNode(node)
		time.Sleep(4 * resolution)
		synctest.Wait()
		if dead, live := len(dialed.at["127.0.0.1:0"]), len(dialed.at["127.0.0.2:0"]); dead != 1 || live < 4 {
			t.Errorf("the dead address was dialed %d times, and the live one %d", dead, live)
		}
	})
}
