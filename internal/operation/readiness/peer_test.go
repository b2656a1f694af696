package readiness

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

func TestWhatCountsAsAServingPeer(t *testing.T) {
	var handler atomic.Pointer[http.Handler]
	aggregator := httptest.NewServer(
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*handler.Load()).ServeHTTP(w, r) }))
	defer aggregator.Close()
	probe := newPeerProbe(discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: aggregator.URL}).RESTClient())
	status := func(code int) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) })
	}
	for name, c := range map[string]struct {
		backend http.Handler
		want    bool
	}{
		"an answer from another replica counts": {
			backend: newPeerProbe(nil).recognize(status(http.StatusOK)), want: true,
		},
		"an answer from this replica does not count": {backend: probe.recognize(status(http.StatusOK))},
		"an unavailable API does not count":          {backend: status(http.StatusServiceUnavailable)},
		"an unregistered API does not count":         {backend: status(http.StatusNotFound)},
		"no answer from kube-apiserver counts": {
			backend: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }),
			want:    true,
		},
	} {
		handler.Store(&c.backend)
		got := probe.ask(t.Context()).mayBeAnother()
		if got != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}
