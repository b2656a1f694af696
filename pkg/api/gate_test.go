package api

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/metricsserver/metrics-server/test/harness/must"
)

// manyPods make a list that needs a reservation. One more is withheld.
const manyPods = 1000

// has returns a condition on the numbers of reservations and of waiting requests.
func (g *gate) has(reservations, waiting int) func(context.Context) error {
	return func(context.Context) error {
		g.mu.Lock()
		defer g.mu.Unlock()
		if len(g.reservations) != reservations || g.waiting != waiting {
			return fmt.Errorf("%d responses have a reservation, and %d wait", len(g.reservations), g.waiting)
		}
		return nil
	}
}

func TestAListThatHadToWaitIsWhole(t *testing.T) {
	f := newFixture(t, extras{}).populate(manyPods + 1)
	everything, listed := f.pods.gate.tryReserve(t.Context(), responseBudget), make(chan int)
	go func() {
		names, _ := f.podNames("", metav1.ListOptions{})
		listed <- len(names)
	}()
	must.Eventually(t, f.pods.gate.has(1, 1))
	everything.release()
	if pods := <-listed; pods != manyPods {
		t.Errorf("got %d pods", pods)
	}
	must.Eventually(t, f.pods.gate.has(0, 0))
}

func TestEveryKindOfLargeResponseIsTurnedAwayAndNoSmallOne(t *testing.T) {
	f := newFixture(t, extras{Watch: true, CustomMetrics: true}).populate(manyPods + 1)
	crowded := podOn("a", "crowded", "", "app")
	for i := range manyPods {
		crowded.Name = fmt.Sprint("pod-", i)
		f.inventory.SetPod(crowded)
	}
	f.pods.gate.tryReserve(t.Context(), responseBudget)
	for range maxWaiting {
		f.pods.gate.join("")
	}
	const custom = "/apis/custom.metrics.k8s.io/v1beta2/namespaces/crowded/pods/*/network_receive_bytes_per_second"
	for _, large := range []string{
		v1Path + "/pods", v1Path + "/pods?fieldSelector=report%3Dgaps", v1Path + "/pods?watch=true", custom,
	} {
		got := f.expect(large, http.StatusTooManyRequests, "too many large lists")
		if got.header.Get("Retry-After") == "" {
			t.Errorf("%s has no Retry-After", large)
		}
	}
	for _, small := range []string{
		v1Path + "/namespaces/x/pods?limit=100", v1Path + "/nodes?fieldSelector=report%3Dgaps",
		custom + "?labelSelector=app%3Dweb",
	} {
		f.expect(small, http.StatusOK, `"kind"`)
	}
}

func TestResponsesInProgressFillTheBudget(t *testing.T) {
	f := newFixture(t, extras{}).populate(manyPods + 1)
	// These requests do not end. Each keeps about 1.75 MiB, and the eighth finds less than listReserve.
	for range 7 {
		must.Get(f.pods.List(t.Context(), &internalversion.ListOptions{}))
	}
	if f.pods.gate.tryReserve(t.Context(), listReserve) != nil {
		t.Error("there is room for another list")
	}
}

func TestAWatchHoldsItsReservationOnlyUntilItsFirstItemsAreSent(t *testing.T) {
	f := newFixture(t, extras{Watch: true}).populate(manyPods + 1)
	f.podNames("", metav1.ListOptions{}) // A list publishes every pod.
	// The list's reservation ends a moment after the client has the response.
	must.Eventually(t, f.pods.gate.has(0, 0))
	watcher := must.Get(watchable{f.pods}.Watch(t.Context(), &internalversion.ListOptions{}))
	defer watcher.Stop()
	must.Succeed(t, f.pods.gate.has(1, 0)(t.Context()))
	for range manyPods {
		<-watcher.ResultChan()
	}
	must.Eventually(t, f.pods.gate.has(0, 0))
}

func TestAUserWithManyListsDelaysAnotherByFewTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate()
		var lists sync.WaitGroup
		list := func(name string) error {
			ctx, finish := context.WithCancel(request.WithUser(t.Context(), &user.DefaultInfo{Name: name}))
			defer finish()
			_, err := g.reserve(ctx, responseBudget)
			if err == nil {
				time.Sleep(time.Millisecond)
			}
			return err
		}
		for range 2 * maxWaiting {
			lists.Go(func() { _ = list("greedy") })
		}
		synctest.Wait()
		start := time.Now()
		err := list("modest")
		if err != nil || time.Since(start) > 3*time.Millisecond {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
		lists.Wait()
		if len(g.queues) > 0 {
			t.Errorf("queues are left: %v", g.queues)
		}
	})
}

func TestARequestWaitsUntilAnotherEndsOrGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate()
		first, finish := context.WithCancel(t.Context())
		must.Get(g.reserve(first, tableReserve))
		_, err := g.reserve(t.Context(), tableReserve)
		if !apierrors.IsTooManyRequests(err) {
			t.Errorf("got %v", err)
		}
		finish()
		must.Get(g.reserve(t.Context(), tableReserve))
	})
}
