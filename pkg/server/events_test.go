package server

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/internal/reason"
)

func TestANodesEventSpeaksOnlyForItsOwnPods(t *testing.T) {
	w := newEventWriter(nil, func() (nodes, pods []reason.Gap) {
		return []reason.Gap{{Reason: "not_reported", Lasting: 1, Examples: []reason.Example{{Name: "a"}}}},
			[]reason.Gap{{Reason: "not_reported", Lasting: 2, Examples: []reason.Example{{Namespace: "x", Name: "on-a", Node: "a"}, {Namespace: "x", Name: "on-b", Node: "b"}}}}
	})
	w.check(t.Context())
	if want := (map[fault]time.Time{{"", "a", "not_reported"}: {}, {"x", "on-b", "not_reported"}: {}}); !maps.Equal(w.due, want) {
		t.Errorf("got %v, want %v", w.due, want)
	}
}

func TestEventsAreFew(t *testing.T) {
	for _, c := range []struct{ nodes, lasting, status, least, most int }{
		{3, 3, http.StatusCreated, 3, 3}, {3, 0, http.StatusCreated, 0, 0}, {3, 3, http.StatusForbidden, 1, 1},
		// A slow test earns a few more.
		{5000, 5000, http.StatusCreated, eventBurst, 2 * eventBurst},
	} {
		var requests atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, `{"kind": "Event", "apiVersion": "v1"}`)
		}))
		t.Cleanup(server.Close)
		gap := reason.Gap{Reason: "forbidden", Lasting: c.lasting}
		for i := range c.nodes {
			gap.Examples = append(gap.Examples, reason.Example{Name: fmt.Sprint("node-", i)})
		}
		w := newEventWriter(corev1client.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1}), func() (nodes, pods []reason.Gap) { return []reason.Gap{gap}, nil })
		if w.check(t.Context()); requests.Load() > 0 {
			t.Errorf("%+v: a fault that was seen once is an Event", c)
		}
		for range 10 {
			w.check(t.Context())
		}
		if got := int(requests.Load()); got < c.least || got > c.most {
			t.Errorf("%+v: got %d requests", c, got)
		}
	}
}
