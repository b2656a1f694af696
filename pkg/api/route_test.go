package api

import (
	"context"
	"iter"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"unique"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"k8s.io/apimachinery/pkg/runtime"
	auditapi "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/audit/policy"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	genericapiserver "k8s.io/apiserver/pkg/server"
	auditfake "k8s.io/apiserver/plugin/pkg/audit/fake"

	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

func serveOnce(handler http.Handler, path string) *httptest.ResponseRecorder {
	recorded := httptest.NewRecorder()
	handler.ServeHTTP(recorded, httptest.NewRequestWithContext(context.Background(), http.MethodGet, path, nil))
	return recorded
}

func TestListsPassEveryFilter(t *testing.T) {
	f := newFixture(t, extras{}).populate(2)
	known := func(is bool) authenticator.RequestFunc {
		return func(*http.Request) (*authenticator.Response, bool, error) {
			return &authenticator.Response{User: &user.DefaultInfo{Name: "reader"}}, is, nil
		}
	}
	for status, configure := range map[int]func(*genericapiserver.Config){
		http.StatusOK:           func(c *genericapiserver.Config) { c.Authentication.Authenticator = known(true) },
		http.StatusUnauthorized: func(c *genericapiserver.Config) { c.Authentication.Authenticator = known(false) },
		http.StatusForbidden: func(c *genericapiserver.Config) {
			c.Authentication.Authenticator, c.Authorization.Authorizer = known(true),
				authorizerfactory.NewAlwaysDenyAuthorizer()
		},
	} {
		var last *auditapi.Event
		server := f.newServer(func(c *genericapiserver.Config) {
			c.AuditPolicyRuleEvaluator = policy.NewFakePolicyRuleEvaluator(auditapi.LevelRequestResponse, nil)
			c.AuditBackend = &auditfake.Backend{
				OnRequest: func(events []*auditapi.Event) { last = events[len(events)-1].DeepCopy() },
			}
			configure(c)
		})
		got := serveOnce(server.Handler, v1Path+"/namespaces/x/pods?labelSelector=app")
		allowed := status == http.StatusOK
		if got.Code != status || strings.Contains(got.Body.String(), "p0") != allowed {
			t.Errorf("got %d %s, want %d", got.Code, got.Body, status)
		}
		if last == nil || int(last.ResponseStatus.Code) != status ||
			allowed && !strings.Contains(string(last.ResponseObject.Raw), `"p0"`) {
			t.Errorf("for status %d, the audit event is %+v", status, last)
		}
	}
}

// onePod is a provider of one pod, which no encoder can write while it is corrupt.
type onePod struct{ corrupt atomic.Bool }

func (*onePod) Synced() error { return nil }

func (*onePod) Explain(context.Context, inventory.Position) usage.Absence { return usage.Absence{} }

func (*onePod) Nodes(usage.Query) iter.Seq2[*usage.Item, usage.Absence] {
	return func(func(*usage.Item, usage.Absence) bool) {}
}

func (p *onePod) Pods(usage.Query) iter.Seq2[*usage.Item, usage.Absence] {
	item := &usage.Item{
		Position: inventory.Position{Namespace: "ns", Name: "web"}, Labels: inventory.LabelsOf(nil), Time: sampled,
		Usages: []usage.Usage{{NanoCores: 5e6}},
	}
	if !p.corrupt.Load() {
		item.Usages[0].Name = unique.Make("app")
	}
	return func(yield func(*usage.Item, usage.Absence) bool) { yield(item, usage.Absence{}) }
}

func TestAPanicWhileEncodingCostsOneResponse(t *testing.T) {
	provider := &onePod{}
	f := &fixture{t: t, API: must.Get(New(Config{Usage: provider, Registerer: prometheus.NewRegistry()}))}
	listener := httptest.NewServer(f.newServer(func(*genericapiserver.Config) {}).Handler)
	t.Cleanup(listener.Close)
	f.url = listener.URL
	for i, accept := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf, runtime.ContentTypeYAML} {
		provider.corrupt.Store(true)
		request := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, f.url+v1Path+"/pods", nil))
		// On a kept connection, the client would try again.
		request.Header.Set("Accept", accept)
		http.DefaultClient.CloseIdleConnections()
		if response, err := http.DefaultClient.Do(request); err == nil {
			_ = response.Body.Close()
			if response.StatusCode != http.StatusInternalServerError {
				t.Errorf("as %s, got status %d", accept, response.StatusCode)
			}
		}
		if panics := testutil.ToFloat64(f.metrics.panics); int(panics) != i+1 {
			t.Errorf("after %s, %v panics were counted", accept, panics)
		}
		provider.corrupt.Store(false)
		f.expect(v1Path+"/pods", http.StatusOK, `"cpu":"5m"`)
	}
}

// hpaQuery asks for one app's pods of 6,000, through all the filters.
func hpaQuery(t testing.TB, app string) func() {
	server := newFixture(t, extras{}).populate(6000).newServer(func(*genericapiserver.Config) {})
	request := httptest.NewRequestWithContext(context.Background(), http.MethodGet,
		v1Path+"/namespaces/x/pods?labelSelector=app%3D"+app, nil)
	request.Header.Set("Accept", runtime.ContentTypeProtobuf)
	return func() {
		recorded := &httptest.ResponseRecorder{}
		server.Handler.ServeHTTP(recorded, request)
		if recorded.Code != http.StatusOK {
			t.Fatalf("got %d", recorded.Code)
		}
	}
}

func TestAnHPAQueryDoesNotAllocatePerPod(t *testing.T) {
	some, none := testing.AllocsPerRun(50, hpaQuery(t, "app7")), testing.AllocsPerRun(50, hpaQuery(t, "none"))
	if more := some - none; more >= 30 {
		t.Errorf("30 pods take %.0f allocations more than none", more)
	}
}

func BenchmarkHPAQuery(b *testing.B) {
	query := hpaQuery(b, "app7")
	b.ReportAllocs()
	for b.Loop() {
		query()
	}
}
