package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/runtime"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"sigs.k8s.io/yaml"

	"github.com/metricsserver/metrics-server/internal/operation/connections"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

const asTable = ";g=meta.k8s.io;v=v1;as=Table"

func repeated(format string, count int) string {
	terms := make([]string, count)
	for i := range terms {
		terms[i] = fmt.Sprintf(format, i)
	}
	return url.QueryEscape(strings.Join(terms, ","))
}

func TestSelectorsHaveALimit(t *testing.T) {
	f := newFixture(t, extras{Watch: true, CustomMetrics: true}).populate(2)
	for _, path := range []string{
		v1Path + "/pods?", v1Path + "/nodes?", v1Path + "/namespaces/x/pods?watch=true&timeoutSeconds=1&",
		"/apis/custom.metrics.k8s.io/v1beta2/namespaces/x/pods/*/network_receive_bytes_per_second?",
	} {
		f.expect(path+"labelSelector="+repeated("k%d!=v", 257), http.StatusBadRequest, "257 requirements",
			"the limits are 256 and 10000")
		f.expect(path+"labelSelector=app+notin+("+repeated("v%d", 10_001)+")", http.StatusBadRequest, "10001 values")
	}
	f.expect(v1Path+"/pods?fieldSelector="+repeated("metadata.name!=n%d", 257),
		http.StatusBadRequest, "257 requirements")
	f.expect(v1Path+"/pods?labelSelector="+repeated("k%d!=v", 256), http.StatusOK, `"p0"`)
	f.expect(v1Path+"/pods?labelSelector=app+in+("+repeated("app%d", 10_000)+")", http.StatusOK, `"p0"`)
}

func TestAListThatIsCutShortIsNoAnswer(t *testing.T) {
	f := newFixture(t, extras{}).populate(2)
	ctx, hangUp := context.WithCancel(t.Context())
	hangUp()
	for _, r := range []*resource{f.nodes, f.pods} {
		if list, err := r.List(ctx, &internalversion.ListOptions{}); !apierrors.IsTimeout(err) {
			t.Errorf("got %v and %v", list, err)
		}
	}
}

func TestOnlyALongTableInYAMLComesAsJSON(t *testing.T) {
	f := newFixture(t, extras{}).populate(maxConvertedYAML + 2)
	for _, c := range []struct {
		query, as, want string
		items           int
	}{
		{"", asTable, runtime.ContentTypeJSON, maxConvertedYAML + 1},
		{"", ";g=meta.k8s.io;v=v1;as=PartialObjectMetadataList", runtime.ContentTypeJSON, maxConvertedYAML + 1},
		{"?limit=100", asTable, runtime.ContentTypeYAML, maxConvertedYAML},
		{"", "", runtime.ContentTypeYAML, maxConvertedYAML + 1},
	} {
		got := f.get(v1Path+"/pods"+c.query, runtime.ContentTypeYAML+c.as)
		var list struct{ Rows, Items []struct{} }
		if err := yaml.Unmarshal([]byte(got.body), &list); err != nil || len(list.Rows)+len(list.Items) != c.items ||
			!strings.HasPrefix(got.header.Get("Content-Type"), c.want) {
			t.Errorf("%+v: got %d rows and %d items as %s: %v", c, len(list.Rows), len(list.Items),
				got.header.Get("Content-Type"), err)
		}
	}
}

func TestAReaderThatStopsLosesItsTurnToAnother(t *testing.T) {
	// Two Tables of this size do not fit the budget.
	f := newFixture(t, extras{}).populate(2100)
	// A connection in memory has no socket buffers, which could take the whole list.
	server := httptest.NewUnstartedServer(f.newServer(func(*genericapiserver.Config) {}).Handler)
	listener := bufconn.Listen(1 << 10)
	_ = server.Listener.Close()
	server.Listener = listener
	server.Start()
	defer server.Close()
	stalled := must.Get(listener.Dial())
	defer func() { _ = stalled.Close() }()
	must.Get(io.WriteString(stalled,
		"GET "+v1Path+"/pods HTTP/1.1\r\nHost: a\r\nAccept: application/json"+asTable+"\r\n\r\n"))
	must.Eventually(t, f.pods.gate.has(1, 0))
	if got := f.get(v1Path+"/pods", runtime.ContentTypeJSON+asTable); got.status != http.StatusOK ||
		strings.Count(got.body, `"cells"`) != 2099 {
		t.Errorf("the other reader got %d %.200s", got.status, got.body)
	}
	if rest := must.Get(io.ReadAll(stalled)); len(rest) > 64<<10 {
		t.Errorf("the stalled reader still got %d bytes", len(rest))
	}
}

// These are the limits that the docs give, and more than one write takes.
const (
	maxStall, slowResponse = 15 * time.Second, 10 * time.Second
	manyBytes              = 264 << 10
)

// endlessResponse has a client ask for one, and returns its body and the time at which its handler ended.
func endlessResponse(t *testing.T, http2 bool, begin func(context.Context)) (io.Reader, <-chan time.Duration) {
	var protocols http.Protocols
	protocols.SetHTTP1(!http2)
	protocols.SetUnencryptedHTTP2(http2)
	listener, start, ended := bufconn.Listen(1<<16), time.Now(), make(chan time.Duration, 1)
	server := &http.Server{Protocols: &protocols,
		Handler: connections.DropStalled(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			begin(r.Context())
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 4<<20))
			}
			ended <- time.Since(start)
		}))}
	go func() { _ = server.Serve(listener) }()
	client := &http.Transport{
		Protocols: &protocols, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 16},
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return listener.DialContext(ctx) },
	}
	response, err := client.RoundTrip(
		must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1", nil)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(response.Body.Close(), server.Close()) })
	return response.Body, ended
}

func TestAClientThatStopsReadingIsDisconnected(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			body, ended := endlessResponse(t, http2, func(context.Context) {})
			// Reading slowly is no stall, however long the write.
			for range 10 {
				time.Sleep(maxStall - time.Second)
				must.Get(io.CopyN(io.Discard, body, manyBytes))
			}
			if got, want := <-ended, 10*(maxStall-time.Second)+maxStall; got != want {
				t.Errorf("with HTTP/2 %t, the response ended after %s, want %s", http2, got, want)
			}
		})
	}
}

func TestASlowReaderKeepsItsTurnUntilAnotherWaits(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			g := newGate()
			body, ended := endlessResponse(t, http2, func(ctx context.Context) { g.tryReserve(ctx, responseBudget) })
			for range 3 * slowResponse / time.Second {
				time.Sleep(time.Second)
				must.Get(io.CopyN(io.Discard, body, manyBytes))
			}
			_, err := g.reserve(t.Context(), listReserve)
			if err != nil || <-ended != 3*slowResponse+slowClientCheck {
				t.Errorf("with HTTP/2 %t, the slow reader did not make way: %v", http2, err)
			}
		})
	}
}
