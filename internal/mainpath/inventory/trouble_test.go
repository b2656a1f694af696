package inventory

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// These tests run on synctest's clock, with real HTTP over connections in memory.

const onePod = `{"kind":"PodList","apiVersion":"v1","metadata":{"resourceVersion":"7"},` +
	`"items":[{"metadata":{"namespace":"ns","name":"old"}}]}`

// troubledAPIServer has no nodes, and answers for pods as the test says.
type troubledAPIServer struct {
	list, watch    atomic.Pointer[http.HandlerFunc]
	lists, watches atomic.Int32
	// version is etcd's.
	version   atomic.Int32
	down      atomic.Bool
	inventory *Inventory
}

func saying(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func errorEvent(code int, why metav1.StatusReason) http.HandlerFunc {
	return saying(http.StatusOK,
		fmt.Sprintf(
			`{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d,"reason":%q}}`,
			code, why))
}

// openFor keeps a watch open for a time, with no events.
func openFor(length time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		select {
		case <-time.After(length):
		case <-r.Context().Done():
		}
	}
}

func (s *troubledAPIServer) set(list, watch http.HandlerFunc) {
	s.list.Store(&list)
	s.watch.Store(&watch)
}

func (s *troubledAPIServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.Header().Set("Connection", "close")
	switch watching := r.URL.Query().Has("watch"); {
	case strings.HasPrefix(r.URL.Query().Get("fieldSelector"), "metadata.name="):
		_, _ = fmt.Fprintf(w,
			`{"kind":"PodList","apiVersion":"v1","metadata":{"resourceVersion":"%d"}}`, s.version.Load())
	case r.URL.Path == "/api/v1/nodes" && watching:
		openFor(watchLength)(w, r)
	case r.URL.Path == "/api/v1/nodes":
		_, _ = io.WriteString(w, `{"kind":"NodeList","metadata":{"resourceVersion":"7"}}`)
	case r.URL.Query().Get("fieldSelector") != podsOnNodes:
		w.WriteHeader(http.StatusBadRequest)
	case watching:
		s.watches.Add(1)
		(*s.watch.Load())(w, r)
	default:
		s.lists.Add(1)
		(*s.list.Load())(w, r)
	}
}

func startTroubled(t *testing.T, watch http.HandlerFunc) *troubledAPIServer {
	s := &troubledAPIServer{inventory: New(Options{})}
	s.set(saying(http.StatusOK, onePod), watch)
	s.version.Store(100)
	runAgainst(t, s.inventory, s, &s.down)
	return s
}

// runAgainst runs an inventory until the test ends. While down is set, connections are refused.
func runAgainst(t *testing.T, inv *Inventory, apiServer http.Handler, down *atomic.Bool) {
	listener, server := bufconn.Listen(1<<16), &http.Server{Handler: apiServer}
	var running sync.WaitGroup
	t.Cleanup(func() { _ = server.Close(); running.Wait() })
	running.Go(func() { _ = server.Serve(listener) })
	running.Go(func() {
		if err := inv.Run(t.Context(),
			&rest.Config{Host: "http://127.0.0.1", Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
				if down.Load() {
					return nil, syscall.ECONNREFUSED
				}
				return listener.DialContext(ctx)
			}}); err != nil {
			t.Error(err)
		}
	})
	synctest.Wait()
}

func (s *troubledAPIServer) pods() (names []string) {
	for pod := range s.inventory.Pods(PodQuery{}) {
		names = append(names, pod.Name)
	}
	return names
}

func TestFailingWatchesCostFewLists(t *testing.T) {
	abort := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	for name, c := range map[string]struct {
		watch    http.HandlerFunc
		maxLists int32
	}{
		"status 500":     {watch: saying(http.StatusInternalServerError, ""), maxLists: 3},
		"status 429":     {watch: saying(http.StatusTooManyRequests, ""), maxLists: 3},
		"forbidden":      {watch: saying(http.StatusForbidden, ""), maxLists: 3},
		"closed at once": {watch: saying(http.StatusOK, ""), maxLists: 3},
		"not a watch":    {watch: saying(http.StatusOK, "<html>"), maxLists: 3},
		"aborted":        {watch: abort, maxLists: 3},
		"an error event": {
			watch: errorEvent(http.StatusInternalServerError, metav1.StatusReasonInternalError), maxLists: 3,
		},
		"always expired": {watch: errorEvent(http.StatusGone, metav1.StatusReasonExpired), maxLists: 8},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startTroubled(t, c.watch)
				time.Sleep(90 * time.Second)
				if lists, watches := s.lists.Load(), s.watches.Load(); lists > c.maxLists || watches > 12 {
					t.Errorf("in 90 s there were %d lists and %d watches", lists, watches)
				}
				// While watches fail, lists keep the inventory current.
				s.set(saying(http.StatusOK, `{"kind":"PodList","metadata":{"resourceVersion":"8"}}`), c.watch)
				time.Sleep(3 * time.Minute)
				if len(s.pods()) > 0 {
					t.Errorf("the deleted pod is still there")
				}
			})
		})
	}
}

func TestAWatchResumesFromItsLastEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startTroubled(t, func(w http.ResponseWriter, r *http.Request) {
			const event = `{"type":%q,"object":{"kind":"Pod","apiVersion":"v1",` +
				`"metadata":{"namespace":"ns","name":%q,"resourceVersion":%q}}}`
			switch r.URL.Query().Get("resourceVersion") {
			case "7":
				_, _ = fmt.Fprintf(w, event, "ADDED", "new", "8")
				errorEvent(http.StatusInternalServerError, metav1.StatusReasonInternalError)(w, r)
			case "8":
				_, _ = fmt.Fprintf(w, event, "BOOKMARK", "", "20")
			case "20":
				_, _ = fmt.Fprintf(w, event, "DELETED", "old", "21")
			default:
				openFor(watchLength)(w, r)
			}
		})
		time.Sleep(10 * time.Minute)
		if got := s.pods(); !slices.Equal(got, []string{"new"}) || s.lists.Load() != 1 || s.inventory.Stale() {
			t.Errorf("got %v after %d lists, %s old", got, s.lists.Load(), s.inventory.Age())
		}
	})
}

func TestAnOutageShowsInTheAgeAndCostsNoList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startTroubled(t, openFor(watchLength))
		s.down.Store(true)
		time.Sleep(watchLength + gatherFor + 10*time.Minute)
		if s.inventory.Age() != 10*time.Minute || !s.inventory.Stale() {
			t.Errorf("the age is %s", s.inventory.Age())
		}
		s.down.Store(false)
		time.Sleep(2*redial + 2*shortWatch)
		if s.inventory.Age() != 0 || s.lists.Load() != 1 {
			t.Errorf("after the outage the age is %s, and there were %d lists", s.inventory.Age(), s.lists.Load())
		}
	})
}

func TestASilentWatchIsNotTakenForAWorkingOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startTroubled(t, openFor(time.Hour))
		time.Sleep(watchLimit + time.Minute)
		if !s.inventory.Stale() || s.watches.Load() != 2 {
			t.Errorf("after %d watches the age is %s", s.watches.Load(), s.inventory.Age())
		}
	})
}

func TestWhatIsNoListKeepsTheInventory(t *testing.T) {
	status := &runtime.Unknown{
		TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: "Status"}, Raw: marshal(t, &metav1.Status{}),
	}
	for _, body := range []string{
		"{}", "null", "", "<html>", `{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Success"}`,
		`{"kind":"NodeList","metadata":{"resourceVersion":"9"}}`, protobufMagic + string(marshal(t, status)),
		protobufMagic + "\x12\x00",
	} {
		synctest.Test(t, func(t *testing.T) {
			expired := errorEvent(http.StatusGone, metav1.StatusReasonExpired)
			s := startTroubled(t, expired)
			var paged atomic.Int32
			s.set(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Query().Has("limit") {
					paged.Add(1)
				}
				saying(http.StatusOK, body)(w, r)
			}, expired)
			time.Sleep(time.Minute)
			if got := s.pods(); len(got) != 1 || !s.inventory.Stale() ||
				paged.Load() != s.lists.Load()-2 || paged.Load() == 0 {
				t.Errorf("after %q there are the pods %v, %s old; %d of %d lists were paged", body,
					got, s.inventory.Age(), paged.Load(), s.lists.Load())
			}
		})
	}
}

func TestARestoredClusterIsListedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startTroubled(t, openFor(watchLength))
		s.set(saying(http.StatusOK,
			`{"kind":"PodList","metadata":{"resourceVersion":"5"},"items":[{"metadata":{"name":"restored"}}]}`),
			openFor(watchLength))
		s.version.Store(5)
		time.Sleep(10 * time.Minute)
		if got := s.pods(); !slices.Equal(got, []string{"restored"}) || s.lists.Load() != 2 {
			t.Errorf("got %v after %d lists", got, s.lists.Load())
		}
	})
}
