package wire

import (
	"compress/gzip"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/metricsserver/metrics-server/test/harness/must"
)

// listing answers as the library's handler does. The values vary, as real ones do.
func listing(format string, pods int) http.Handler {
	factory, list, random := library(), typicalList(pods), rand.New(rand.NewPCG(1, 0))
	for _, item := range list.Items {
		for i := range item.Usages {
			item.Usages[i].NanoCores, item.Usages[i].Memory = random.Int64N(1e8), random.Int64N(60000)<<12
		}
	}
	encoder := Serializer(factory).EncoderForVersion(formats(factory)[format], v1beta1.SchemeGroupVersion)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		responsewriters.SerializeObject("application/"+format, encoder, w, r, http.StatusOK, list)
	})
}

func ask(handler http.Handler, verb, encodings string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	r.Header.Set("Accept-Encoding", encodings)
	handler.ServeHTTP(w, r.WithContext(request.WithRequestInfo(r.Context(), &request.RequestInfo{Verb: verb})))
	return w
}

func TestOnlyLargeListsAreCompressedAndOnlyOnce(t *testing.T) {
	for name, c := range map[string]struct {
		pods           int
		accepted, want string
	}{
		"a large list is compressed":                   {pods: 3000, accepted: "gzip", want: "gzip"},
		"gzip is used although the client offers zstd": {pods: 3000, accepted: "zstd, gzip", want: "gzip"},
		"a client that offers no encoding gets none":   {pods: 3000},
		"a small list is not compressed":               {pods: 30, accepted: "gzip"},
	} {
		for _, format := range []string{"json", protobuf} {
			plain := listing(format, c.pods)
			got := ask(CompressLists(plain), "list", c.accepted)
			body, encoding := io.Reader(got.Body), got.Header().Get("Content-Encoding")
			if encoding == "gzip" {
				body = must.Get(gzip.NewReader(body))
			}
			if encoding != c.want || string(must.Get(io.ReadAll(body))) != ask(plain, "list", "").Body.String() {
				t.Errorf("%s: %s has the encoding %q, or the wrong content", name, format, encoding)
			}
		}
	}
}

func TestAWatchIsNotHeldBackForCompression(t *testing.T) {
	ask(CompressLists(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if _, direct := w.(*httptest.ResponseRecorder); !direct {
			t.Errorf("it writes to a %T", w)
		}
	})), "watch", "gzip")
}

func BenchmarkCompressedList(b *testing.B) {
	for _, format := range []string{"json", protobuf} {
		plain := listing(format, 30000)
		for name, handler := range map[string]http.Handler{"ours": CompressLists(plain), "library": plain} {
			b.Run(format+"/"+name, func(b *testing.B) {
				for b.Loop() {
					b.ReportMetric(float64(ask(handler, "list", "gzip").Body.Len()), "wire-bytes")
				}
			})
		}
	}
}
