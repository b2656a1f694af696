package scraper

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/kubelet"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

func TestAPanicCostsOneNodeOneScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, kubelets := startFakeNodes(t, 2, answersAlways(answer{}))
		pass(resolution)
		kubelets[1].change(func() { kubelets[1].edit = func(*fakeResponse) { panic("a bug") } })
		pass(resolution)
		reasonOf := func(node string) reason.Reason { return s.stored(node).Value(sample.Key{}, sample.Now()).Reason }
		healthy, broken := reasonOf("node-0"), reasonOf("node-1")
		if healthy != reason.None || broken != reason.InternalError {
			t.Errorf("the healthy node is %s, and the other %s", healthy, broken)
		}
		kubelets[1].change(func() { kubelets[1].edit = func(*fakeResponse) {} })
		pass(2 * resolution)
		if panics := testutil.ToFloat64(s.metrics.panics); panics != 1 || reasonOf("node-1") != reason.None {
			t.Errorf("%v panics were counted, and the node is %s two scrapes later", panics, reasonOf("node-1"))
		}
	})
}

func TestTheAddressThatWorkedIsTriedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dialed dials
		dialed.at = map[string][]time.Time{}
		s := startWith(t, 0,
			must.Get(kubelet.NewClient(kubelet.Config{PlainHTTP: true,
				REST: &rest.Config{Dial: func(ctx context.Context, _, address string) (net.Conn, error) {
					dialed.take(ctx, address, 0)
					if address == "127.0.0.1:0" {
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

func TestOurOwnFaultsAreNotTheKubelets(t *testing.T) {
	for _, c := range []struct {
		takes time.Duration
		err   error
		want  reason.Reason
	}{
		{0, os.NewSyscallError("socket", syscall.EMFILE), reason.OutOfResources},
		{0, &net.DNSError{Err: "dial udp: socket: too many open files"}, reason.OutOfResources},
		{0, os.NewSyscallError("connect", syscall.ECONNREFUSED), reason.KubeletUnreachable},
		{10 * time.Second, os.ErrDeadlineExceeded, reason.KubeletUnreachable},
		// Only a frozen process notices a deadline so late.
		{14 * time.Second, os.ErrDeadlineExceeded, reason.OutOfResources},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := startWith(t, 1,
				must.Get(kubelet.NewClient(
					kubelet.Config{REST: &rest.Config{Dial: func(context.Context, string, string) (net.Conn, error) {
						select {
						case <-time.After(c.takes):
						case <-t.Context().Done():
						}
						return nil, &net.OpError{Op: "dial", Err: c.err}
					}}})))
			time.Sleep(resolution)
			if got, _ := s.stored("node-0").Failure(); got != c.want {
				t.Errorf("%v after %s is %s, want %s", c.err, c.takes, got, c.want)
			}
		})
	}
}

func TestANodeIsCoveredUntilItsSecondFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, kubelets := startFakeNodes(t, 3, answersAlways(answer{}))
		pass(resolution)
		garbage := answer{body: new("garbage")}
		for i, step := range []struct {
			ofTwoNodes  answer
			wantCovered int
		}{
			{wantCovered: 3}, {ofTwoNodes: garbage, wantCovered: 3}, {ofTwoNodes: garbage, wantCovered: 1},
			{wantCovered: 3},
		} {
			for _, k := range kubelets[1:] {
				k.change(func() { k.answer = answersAlways(step.ofTwoNodes) })
			}
			pass(resolution)
			if s.Covered() != step.wantCovered {
				t.Errorf("step %d: %d nodes are covered, want %d", i, s.Covered(), step.wantCovered)
			}
		}
	})
}

func TestOneContainerThatStandsStillHoldsUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, 1)
		c.addContainer("web", "app", time.Hour)
		frozen := c.addContainer("frozen", "app", time.Hour)
		frozen.pause = every(time.Hour)
		editing(func(e *entry) { e.rate = 3 })(c, frozen)
		c.start()
		if v := c.value(frozen); v.Reason != reason.WaitingForSecondSample || c.Covered() != 1 ||
			c.Progress().Unsettled != 0 {
			t.Errorf("it is %s, %d nodes are covered, and the progress is %+v", v.Reason, c.Covered(), c.Progress())
		}
		pass(3 * time.Minute)
		if v := c.value(frozen); v.Reason != reason.StaleSample || c.Progress().Warming != 0 {
			t.Errorf("after waiting it is %s, and the progress is %+v", v.Reason, c.Progress())
		}
	})
}

func TestFailingKubeletsGetFewRequestsAndKeepOneReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, 1)
		c.addContainer("web", "app", time.Hour)
		c.answer = func(path fakePath) answer {
			if path == atResource {
				return answer{status: http.StatusNotFound}
			}
			return answer{status: http.StatusForbidden}
		}
		c.start()
		const rounds = 40
		watch(rounds*resolution, func() {
			if got := c.servedNode().why; got != reason.Forbidden {
				t.Fatalf("got %s", got)
			}
		})
		if requests := c.asked()[atSummary] + c.asked()[atResource]; requests > 2*rounds+5 {
			t.Errorf("there were %d requests in %d rounds", requests, rounds)
		}
	})
}
