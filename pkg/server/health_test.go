package server

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/pkg/scraper"
)

func TestWhenTheServerTurnsReady(t *testing.T) {
	const never = time.Hour
	for name, c := range map[string]struct {
		progress       scraper.Progress
		peer, noNodes  bool
		unsynced       bool
		readyAfterward time.Duration
	}{
		"all nodes gave values":               {progress: scraper.Progress{AnyValues: true}, peer: true},
		"the inventory is not synced":         {progress: scraper.Progress{AnyValues: true}, unsynced: true, readyAfterward: never},
		"a node is slow":                      {progress: scraper.Progress{AnyValues: true, Unsettled: 1}, readyAfterward: warmUp},
		"second samples are due, and a peer":  {progress: scraper.Progress{AnyValues: true, Warming: 1}, peer: true, readyAfterward: warmUp},
		"second samples are due, and no peer": {progress: scraper.Progress{AnyValues: true, Warming: 1}},
		"all kubelets fail, and a peer":       {peer: true, readyAfterward: never},
		"all kubelets fail, and no peer":      {},
		"the cluster has no nodes":            {peer: true, noNodes: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := &readiness{
					synced: func() bool { return !c.unsynced }, hasNodes: func() bool { return !c.noNodes },
					progress: func() scraper.Progress { return c.progress }, peerServing: func(context.Context) bool { return c.peer },
				}
				if r.check() == nil {
					t.Error("it is ready before it has looked")
				}
				ctx, cancel := context.WithTimeout(t.Context(), never)
				defer cancel()
				start := time.Now()
				r.run(ctx)
				if took := time.Since(start); took != c.readyAfterward || (r.check() == nil) != (took < never) {
					t.Errorf("after %s: %v; want ready after %s", took, r.check(), c.readyAfterward)
				}
			})
		})
	}
}

func TestWhatCountsAsAServingPeer(t *testing.T) {
	var handler atomic.Pointer[http.Handler]
	aggregator := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*handler.Load()).ServeHTTP(w, r) }))
	defer aggregator.Close()
	probe := newPeerProbe(discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: aggregator.URL}).RESTClient())
	status := func(code int) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) })
	}
	for name, c := range map[string]struct {
		backend http.Handler
		want    bool
	}{
		"another replica": {newPeerProbe(nil).recognize(status(http.StatusOK)), true},
		"ourselves":       {probe.recognize(status(http.StatusOK)), false},
		"unavailable":     {status(http.StatusServiceUnavailable), false},
		"not registered":  {status(http.StatusNotFound), false},
		"no answer":       {http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), true},
	} {
		if handler.Store(&c.backend); probe.serving(t.Context()) != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}
