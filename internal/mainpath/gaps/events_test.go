package gaps

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

func TestANodesEventReplacesOnlyTheEventsOfItsOwnPods(t *testing.T) {
	w := NewEventWriter(nil, censusOf([]object{{name: "a", why: reason.NotReported}}, []object{
		{namespace: "x", name: "on-a", node: "a", why: reason.NotReported},
		{namespace: "x", name: "on-b", node: "b", why: reason.NotReported},
	}))
	w.check(t.Context())
	want := map[fault]time.Time{
		{name: "a", why: reason.NotReported}:                    {},
		{namespace: "x", name: "on-b", why: reason.NotReported}: {},
	}
	if !maps.Equal(w.due, want) {
		t.Errorf("got %v, want %v", w.due, want)
	}
}

func TestEventsAreFew(t *testing.T) {
	for name, c := range map[string]struct {
		why reason.Reason
		// status is kube-apiserver's answer to each Event.
		nodes, status            int
		minRequests, maxRequests int
	}{
		"each failing node gets one Event": {
			why: reason.Forbidden, nodes: 3, status: http.StatusCreated, minRequests: 3, maxRequests: 3,
		},
		"a namespace that refuses an Event gets no more": {
			why: reason.Forbidden, nodes: 3, status: http.StatusForbidden, minRequests: 1, maxRequests: 1,
		},
		"a node that waits for its first scrape gets no Event": {
			why: reason.WaitingForScrape, nodes: 3, status: http.StatusCreated,
		},
		"a node outside the selector gets no Event": {
			why: reason.OutsideSelector, nodes: 3, status: http.StatusCreated,
		},
		// The rate limit allows a few more Events if the test runs slowly.
		"thousands of failing nodes reach the rate limit": {
			why: reason.Forbidden, nodes: 5000, status: http.StatusCreated,
			minRequests: eventBurst, maxRequests: 2 * eventBurst,
		},
	} {
		var requests atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, `{"kind": "Event", "apiVersion": "v1"}`)
		}))
		t.Cleanup(server.Close)
		w := NewEventWriter(corev1client.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1}),
			censusOf(many(c.nodes, object{why: c.why}), nil))
		w.check(t.Context())
		if requests.Load() > 0 {
			t.Errorf("%s: a fault that was seen only once became an Event", name)
		}
		for range 10 {
			w.check(t.Context())
		}
		if got := int(requests.Load()); got < c.minRequests || got > c.maxRequests {
			t.Errorf("%s: got %d requests", name, got)
		}
	}
}

func TestEventsReachEveryNamespaceThatAllowsThemUnderTheUIDThatKubectlAsksFor(t *testing.T) {
	var mu sync.Mutex
	var written []string
	routes := http.NewServeMux()
	routes.HandleFunc("GET /api/v1/namespaces/{namespace}/pods/{name}", func(w http.ResponseWriter, r *http.Request) {
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "own"}}
		if r.PathValue("name") == "static" {
			pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "mirrored"}
		}
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(pod); err != nil {
			t.Error(err)
		}
	})
	routes.HandleFunc("POST /api/v1/namespaces/{namespace}/events", func(w http.ResponseWriter, r *http.Request) {
		var event corev1.Event
		if err := json.NewDecoder(r.Body).Decode(&event); err != nil {
			t.Error(err)
		}
		mu.Lock()
		defer mu.Unlock()
		written = append(written, fmt.Sprint(r.PathValue("namespace"), "/", event.InvolvedObject.UID))
		w.Header().Set("Content-Type", "application/json")
		if r.PathValue("namespace") == "closed" {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = io.WriteString(w, "{}")
	})
	server := httptest.NewServer(routes)
	defer server.Close()
	var pods []object
	for _, pod := range []string{"closed/a", "closed/b", "open/static", "open/plain"} {
		namespace, name, _ := strings.Cut(pod, "/")
		pods = append(pods, object{namespace: namespace, name: name, why: reason.NotReported})
	}
	config := &rest.Config{
		Host: server.URL, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"},
	}
	w := NewEventWriter(corev1client.NewForConfigOrDie(config), censusOf(nil, pods))
	for range 4 {
		w.check(t.Context())
	}
	if want := []string{"closed/own", "open/mirrored", "open/own"}; !slices.Equal(written, want) {
		t.Errorf("got %v, want %v", written, want)
	}
}

func TestALargeClusterIsCheckedSeldomUntilAFaultIsNew(t *testing.T) {
	for pods, want := range map[int]string{
		largeCluster: "[0s 30s 1m0s 1m30s 2m0s 2m30s 3m0s]", largeCluster + 1: "[0s 2m0s 2m30s]",
	} {
		synctest.Test(t, func(t *testing.T) {
			start, nodes, client := time.Now(), []object{{name: "a"}}, fake.NewClientset()
			var checks []time.Duration
			ctx, stop := context.WithTimeout(t.Context(), 3*time.Minute+time.Second)
			defer stop()
			w := NewEventWriter(client.CoreV1(), censusOf(nodes, many(pods, object{namespace: "ns"})))
			w.Run(ctx, 15*time.Second, func() error {
				checks = append(checks, time.Since(start))
				if len(checks) > 1 {
					nodes[0].why = reason.Forbidden
				}
				return nil
			})
			if fmt.Sprint(checks) != want || len(client.Actions()) != 1 {
				t.Errorf("with %d pods, got checks at %v and the requests %v", pods, checks, client.Actions())
			}
		})
	}
}
