package api

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
	auditapi "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/audit/policy"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericapiserver "k8s.io/apiserver/pkg/server"
	auditfake "k8s.io/apiserver/plugin/pkg/audit/fake"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/metrics/pkg/client/clientset/versioned/scheme"

	"github.com/metricsserver/metrics-server/internal/inventory"
)

func withoutShortcuts(c *genericapiserver.Config) {
	c.BuildHandlerChainFunc, c.RequestInfoResolver = genericapiserver.DefaultBuildHandlerChain, nil
}

// outcome is all that a request leaves behind.
type outcome struct {
	Status     int
	Header     http.Header
	Body       string
	Compressed bool
	// Counted holds the series of apiserver_request_total that grew.
	Counted map[string]float64
	Audited []string
}

// observed is a server whose requests are audited.
type observed struct {
	*httptest.Server
	mu      sync.Mutex
	audited []string
}

func (f *fixture) observe(level auditapi.Level, configure func(*genericapiserver.Config)) *observed {
	o := &observed{}
	server := f.newServer(func(c *genericapiserver.Config) {
		c.AuditPolicyRuleEvaluator = policy.NewFakePolicyRuleEvaluator(level, nil)
		c.AuditBackend = &auditfake.Backend{OnRequest: func(events []*auditapi.Event) {
			o.mu.Lock()
			defer o.mu.Unlock()
			for _, e := range events {
				o.audited = append(o.audited, fmt.Sprint(e.Stage, e.Verb, e.User, e.ObjectRef, e.ResponseStatus, e.ResponseObject != nil))
			}
		}}
		configure(c)
	})
	o.Server = httptest.NewServer(server.Handler)
	f.t.Cleanup(o.Close)
	return o
}

func requestCounts() map[string]float64 {
	counts := map[string]float64{}
	for _, family := range must(legacyregistry.DefaultGatherer.Gather()) {
		if family.GetName() == "apiserver_request_total" {
			for _, series := range family.GetMetric() {
				counts[fmt.Sprint(series.GetLabel())] = series.GetCounter().GetValue()
			}
		}
	}
	return counts
}

func (o *observed) ask(t *testing.T, method, path string, header http.Header) outcome {
	t.Helper()
	before, asked := requestCounts(), must(http.NewRequestWithContext(t.Context(), method, o.URL+path, nil))
	maps.Copy(asked.Header, header)
	reply, err := o.Client().Transport.RoundTrip(asked)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reply.Body.Close() }()
	body := must(io.ReadAll(reply.Body))
	if reply.Header.Get("Content-Type") == runtime.ContentTypeProtobuf && len(body) > 0 {
		body = []byte(runtime.EncodeOrDie(scheme.Codecs.SupportedMediaTypes()[0].Serializer, must(runtime.Decode(scheme.Codecs.UniversalDeserializer(), body))))
	}
	for _, varying := range []string{"Date", "Audit-Id"} {
		reply.Header.Del(varying)
	}
	counted := requestCounts()
	for series, count := range before {
		if counted[series] -= count; counted[series] == 0 {
			delete(counted, series)
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	audited := o.audited
	o.audited = nil
	undated := regexp.MustCompile(`creationTimestamp"?: ?"[^"]*"`).ReplaceAllString(string(body), "")
	return outcome{reply.StatusCode, reply.Header, undated, reply.Uncompressed, counted, audited}
}

func (o *observed) mustAnswerAs(t *testing.T, library *observed, method, path string, header http.Header) outcome {
	t.Helper()
	got := o.ask(t, method, path, header)
	if diff := cmp.Diff(library.ask(t, method, path, header), got); diff != "" {
		t.Errorf("%s %s with %v (-library +ours)\n%.2000s", method, path, header, diff)
	}
	return got
}

func TestDirectListsAreThoseOfTheLibrary(t *testing.T) {
	f := newFixture(t, Config{}).populate(8)
	f.addNode("silent", nil)
	ours, library := f.observe(auditapi.LevelMetadata, func(*genericapiserver.Config) {}), f.observe(auditapi.LevelMetadata, withoutShortcuts)
	const pods = v1Path + "/namespaces/x/pods"
	for _, path := range []string{
		pods, pods + "/", pods + "/p0", v1Path + "/pods", v1Path + "/nodes", v1Path + "beta1/pods", v1Path + "/namespaces/none/pods",
		v1Path + "/namespaces/x/nodes", v1Path + "/namespaces//pods", v1Path + "/namespaces/x", v1Path + "/namespaces/a%2Fb/pods", v1Path + "/namespaces/../pods",
		v1Path + "/other", "/apis/metrics.k8s.io/v2/pods", "/apis/metrics.k8s.io/__internal/pods", "/api/v1/pods", "/" + pods, v1Path + "/pods//",
	} {
		for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodDelete} {
			ours.mustAnswerAs(t, library, method, path, nil)
		}
	}
	for _, query := range []string{
		"labelSelector=app%3Dapp0", "labelSelector=app+in+(x,app0)", "labelSelector=", "labelSelector=a+in+b", "labelSelector=%zz", "labelSelector=a;b",
		"labelSelector=app&labelSelector=none", "limit=2", "limit=-1", "limit=", "limit=x", "limit=1&limit=2", "limit=1&labelSelector=app&timeout=10s",
		"continue=junk", "continue=" + encodeToken(inventory.Position{Namespace: "x", Name: "p0"}, 0), "resourceVersion=0", "resourceVersion=x",
		"resourceVersion=5&resourceVersionMatch=Exact", "timeout=x", "watch=true", "watch=false", "pretty=true", "fieldSelector=metadata.name%3Dp0", "unknown=1",
	} {
		ours.mustAnswerAs(t, library, http.MethodGet, pods+"?"+query, nil)
		ours.mustAnswerAs(t, library, http.MethodGet, v1Path+"/nodes?"+query, http.Header{"Accept": {runtime.ContentTypeProtobuf}})
	}
	for _, header := range []http.Header{
		{"Accept": {"*/*"}}, {"Accept": {"application/*"}}, {"Accept": {"text/html"}}, {"Accept": {"application/yaml"}}, {"User-Agent": {"curl/8"}},
		{"Accept": {runtime.ContentTypeProtobuf + ", */*"}}, {"Accept": {"application/json;as=Table;g=meta.k8s.io;v=v1"}}, {"Accept-Encoding": {"identity"}},
	} {
		ours.mustAnswerAs(t, library, http.MethodGet, pods, header)
	}

	f.populate(1500)
	for _, header := range []http.Header{nil, {"Accept": {runtime.ContentTypeProtobuf}}, {"Accept-Encoding": {"identity"}}} {
		ours.mustAnswerAs(t, library, http.MethodGet, pods, header)
		ours.mustAnswerAs(t, library, http.MethodGet, v1Path+"/pods", header)
	}
}

func TestPlainListsDoNotReachTheLibrary(t *testing.T) {
	f := newFixture(t, Config{}).populate(2)
	server := f.newServer(func(c *genericapiserver.Config) {
		chain := c.BuildHandlerChainFunc
		c.BuildHandlerChainFunc = func(_ http.Handler, c *genericapiserver.Config) http.Handler { return chain(http.NotFoundHandler(), c) }
	})
	for _, path := range []string{"/namespaces/x/pods?labelSelector=app%3Dapp0", "/pods?limit=500", "/nodes"} {
		asked, reply := httptest.NewRequestWithContext(t.Context(), http.MethodGet, v1Path+path, nil), httptest.NewRecorder()
		asked.Header = http.Header{"Accept": {runtime.ContentTypeProtobuf + ", */*"}, "Accept-Encoding": {"gzip"}}
		if server.Handler.ServeHTTP(reply, asked); reply.Code != http.StatusOK {
			t.Errorf("%s went to the library", path)
		}
	}
}

func TestDirectListsPassEveryFilter(t *testing.T) {
	f := newFixture(t, Config{}).populate(2)
	known := func(is bool) authenticator.RequestFunc {
		return func(*http.Request) (*authenticator.Response, bool, error) {
			return &authenticator.Response{User: &user.DefaultInfo{Name: "reader"}}, is, nil
		}
	}
	for status, configure := range map[int]func(*genericapiserver.Config){
		http.StatusOK:           func(c *genericapiserver.Config) { c.Authentication.Authenticator = known(true) },
		http.StatusUnauthorized: func(c *genericapiserver.Config) { c.Authentication.Authenticator = known(false) },
		http.StatusForbidden: func(c *genericapiserver.Config) {
			c.Authentication.Authenticator, c.Authorization.Authorizer = known(true), authorizerfactory.NewAlwaysDenyAuthorizer()
		},
	} {
		for _, level := range []auditapi.Level{auditapi.LevelRequest, auditapi.LevelRequestResponse} {
			library := f.observe(level, func(c *genericapiserver.Config) { configure(c); withoutShortcuts(c) })
			got := f.observe(level, configure).mustAnswerAs(t, library, http.MethodGet, v1Path+"/namespaces/x/pods?labelSelector=app", nil)
			if got.Status != status || len(got.Audited) == 0 || strings.Contains(got.Body, "p0") != (status == http.StatusOK) {
				t.Errorf("at level %s, got %+v, want %d", level, got, status)
			}
		}
	}
}

func TestRequestsAreResolvedAsByTheLibrary(t *testing.T) {
	library := genericapiserver.NewRequestInfoResolver(&genericapiserver.Config{})
	resolve := func(by request.RequestInfoResolver, r *http.Request) string {
		info, err := by.NewRequestInfo(r)
		return fmt.Sprintf("%+v %t", info, err == nil)
	}
	for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodDelete, http.MethodPost} {
		for _, path := range []string{"/pods", "/namespaces/x/pods", "/namespaces/x/pods/p", "/watch/pods", "/watch", ""} {
			for _, query := range []string{"a%3Db", "a+in+(b)", "a+in+b", "", "%zz", "a;watch=1", "a&watch=1", "a%26watch%3D1", "a&fieldSelector=metadata.name%3Dp"} {
				r := httptest.NewRequestWithContext(t.Context(), method, v1Path+path+"?labelSelector="+query, nil)
				if got, want := resolve(selectorOnlyResolver{library}, r), resolve(library, r); got != want {
					t.Errorf("%s %s:\ngot  %s\nwant %s", method, r.URL, got, want)
				}
			}
		}
	}
}

// hpaQuery asks for 30 of 6,000 pods, through all the filters.
func hpaQuery(t testing.TB, configure func(*genericapiserver.Config)) func() {
	server := newFixture(t, Config{}).populate(6000).newServer(configure)
	asked := httptest.NewRequestWithContext(context.Background(), http.MethodGet, v1Path+"/namespaces/x/pods?labelSelector=app%3Dapp7", nil)
	asked.Header.Set("Accept", runtime.ContentTypeProtobuf)
	return func() {
		reply := &httptest.ResponseRecorder{}
		if server.Handler.ServeHTTP(reply, asked); reply.Code != http.StatusOK {
			t.Fatalf("got %d", reply.Code)
		}
	}
}

func TestAnHPAQueryDoesNotAllocatePerPod(t *testing.T) {
	if allocations := testing.AllocsPerRun(50, hpaQuery(t, func(*genericapiserver.Config) {})); allocations > 240 {
		t.Errorf("30 pods take %.0f allocations", allocations)
	}
}

func BenchmarkHPAQuery(b *testing.B) {
	for name, configure := range map[string]func(*genericapiserver.Config){"direct": func(*genericapiserver.Config) {}, "router": withoutShortcuts} {
		b.Run(name, func(b *testing.B) {
			query := hpaQuery(b, configure)
			b.ReportAllocs()
			for b.Loop() {
				query()
			}
		})
	}
}
