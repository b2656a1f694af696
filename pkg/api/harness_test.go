package api

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unique"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/client-go/rest"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned"

	"github.com/metricsserver/metrics-server/internal/common/report"
	"github.com/metricsserver/metrics-server/internal/extras/custommetrics"
	"github.com/metricsserver/metrics-server/internal/extras/sizing"
	"github.com/metricsserver/metrics-server/internal/extras/throttling"
	"github.com/metricsserver/metrics-server/internal/extras/volumes"
	"github.com/metricsserver/metrics-server/internal/extras/watchlog"
	"github.com/metricsserver/metrics-server/internal/mainpath/decode"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/match"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
	"github.com/metricsserver/metrics-server/pkg/storage"
	"github.com/metricsserver/metrics-server/test/harness/fill"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

// fixture serves the API over HTTP from an inventory and a store that the test fills.
type fixture struct {
	*API
	t         testing.TB
	extras    extras
	inventory *inventory.Inventory
	store     *storage.Store
	registry  *prometheus.Registry
	url       string
	client    metricsclient.Interface
}

// extras says which extras a fixture has.
type extras struct{ EphemeralStorage, CustomMetrics, ExternalMetrics, Throttling, Watch bool }

func newUnsyncedFixture(t testing.TB, on extras) *fixture {
	t.Helper()
	options := inventory.Options{NodeSelector: must.Get(labels.Parse("!ignored")), Claims: on.CustomMetrics}
	f := &fixture{
		t: t, extras: on, inventory: inventory.New(options), store: storage.New(time.Hour),
		registry: prometheus.NewRegistry(),
	}
	join := &usage.Join{Inventory: f.inventory, Stored: f.valuesOf, EphemeralStorage: on.EphemeralStorage}
	f.API = must.Get(New(Config{Usage: join, Registerer: f.registry}))
	f.addExtras(join)

	var running sync.WaitGroup
	if on.Watch {
		feedWatches := f.EnableWatch(f.inventory, newWatchLog)
		running.Go(func() { feedWatches(t.Context()) })
	}
	listener := httptest.NewServer(f.newServer(func(*genericapiserver.Config) {}).Handler)
	t.Cleanup(func() {
		running.Wait()
		listener.Close()
	})
	f.url = listener.URL
	clientConfig := &rest.Config{Host: f.url, QPS: -1, WarningHandler: rest.NoWarnings{}}
	f.client = must.Get(metricsclient.NewForConfig(clientConfig))
	return f
}

func (f *fixture) valuesOf(node inventory.Name) usage.NodeValues {
	if values := f.store.NodeByHandle(node); values != nil {
		return values
	}
	return nil
}

// addExtras adds what package server would, without the loops that ask kubelets.
func (f *fixture) addExtras(join *usage.Join) {
	observed := sizing.NewStore(join, 0)
	f.Add(Extra{
		PodReports:  Reports{report.Sizing: observed.Describe},
		NodeChanged: func(name string) { observed.Observe(name, sample.Now()) },
	})
	var throttled *throttling.Store
	if f.extras.Throttling {
		throttled = throttling.NewStore(time.Minute)
		f.Add(Extra{PodReports: Reports{
			report.Throttling: func(item *usage.Item, _ usage.Absence) (report.Item, bool) {
				return throttled.Describe(f.inventory.Pod(item.Position))
			},
		}})
	}
	if f.extras.CustomMetrics {
		reporter := volumes.Reporter{Join: join}
		f.Add(Extra{
			NodeReports:  Reports{report.Volumes: reporter.DescribeNode},
			PodReports:   Reports{report.Volumes: reporter.DescribePod},
			InstallGroup: custommetrics.NewProvider(join, throttled).InstallCustom,
		})
	}
	if f.extras.ExternalMetrics {
		external := custommetrics.NewProvider(join, nil)
		f.inventory.OnNode(external.NodeChanged)
		f.Add(Extra{InstallGroup: external.InstallExternal, NodeChanged: external.NodeChanged})
	}
}

func (f *fixture) newServer(configure func(*genericapiserver.Config)) *genericapiserver.GenericAPIServer {
	generic := GenericConfig("test", custommetrics.NewScheme())
	generic.ExternalAddress, generic.LoopbackClientConfig = "127.0.0.1:443", &rest.Config{}
	generic.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	generic.Authorization.Authorizer = authorizerfactory.NewAlwaysAllowAuthorizer()
	configure(generic)
	server := must.Get(generic.Complete(nil).New("test", genericapiserver.NewEmptyDelegate()))
	if err := f.Install(server); err != nil {
		f.t.Fatal(err)
	}
	return server
}

func newFixture(t testing.TB, on extras) *fixture {
	t.Helper()
	f := newUnsyncedFixture(t, on)
	fill.Inventory(f.inventory, nil, nil)
	f.addNode("a", nil)
	return f
}

func (f *fixture) stored(node string) *storage.Node { return f.store.NodeByHandle(unique.Make(node)) }

func (f *fixture) addNode(name string, nodeLabels map[string]string) {
	f.inventory.SetNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: nodeLabels}})
	if f.inventory.Node(name).Selected {
		f.store.Add(name)
	}
}

const (
	started = sample.Time(1_700_000_000_000)
	sampled = started + 1_000_000
)

func running(at sample.Time) corev1.ContainerState {
	return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Unix(at.Seconds(), 0)}}
}

// podOn returns a running pod whose UID is its name.
func podOn(node, namespace, name string, containers ...string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name)},
		Spec:       corev1.PodSpec{NodeName: node}, Status: corev1.PodStatus{Phase: corev1.PodRunning},
	}
	for _, container := range containers {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: container})
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses,
			corev1.ContainerStatus{Name: container, State: running(started)})
	}
	return pod
}

// using returns a sample of that many millicores and as many MiB.
func using(pod *corev1.Pod, container string, amount int64) sample.Sample {
	s := sample.Sample{
		Kind: sample.Node, Start: started, Time: sampled, Counter: uint64(amount) * 1e9, Rate: amount * 1e6,
		WorkingSet: amount << 20, Swap: sample.Absent,
	}
	if pod != nil {
		s.Kind = sample.Container
		s.Key = sample.Key{
			Pod:       sample.HashNamespaced(sample.HashOf(pod.Namespace), sample.HashOf(pod.Name)),
			Container: sample.HashOf(container), UID: sample.HashOf(string(pod.UID)),
		}
	}
	return s
}

// after returns the sample that many seconds on, under the same load.
func after(seconds int64, s sample.Sample) sample.Sample {
	s.Time, s.Counter = s.Time+sample.Time(seconds*1000), s.Counter+uint64(seconds*s.Rate)
	return s
}

func (f *fixture) report(node string, samples ...sample.Sample) {
	f.record(node, &sample.Report{Samples: samples})
	f.NodeChanged(node)
}

// record stores a response as the scraper does, and also as the loop for the full Summary does.
func (f *fixture) record(node string, decoded *sample.Report) {
	match.Report(f.inventory, f.inventory.Node(node), decoded, sample.Now())
	full := *decoded
	full.Samples = slices.Clone(decoded.Samples)
	f.stored(node).Record(decoded, sample.Machine{}, sample.Now())
	f.stored(node).RecordExtras(&full, sample.Machine{}, sample.Now())
}

func (f *fixture) summary(node, response string) {
	f.t.Helper()
	var decoded sample.Report
	options := decode.Options{
		NodeName: node, Full: true, Storage: f.extras.EphemeralStorage, Custom: f.extras.CustomMetrics,
	}
	if err := new(decode.Decoder).Summary(strings.NewReader(response), options, &decoded); err != nil {
		f.t.Fatal(err)
	}
	f.record(node, &decoded)
}

type response struct {
	status int
	header http.Header
	body   string
}

const v1Path = "/apis/metrics.k8s.io/v1"

func (f *fixture) get(path, accept string) response {
	f.t.Helper()
	request := must.Get(http.NewRequestWithContext(f.t.Context(), http.MethodGet, f.url+path, nil))
	request.Header.Set("Accept", accept)
	got, err := http.DefaultClient.Do(request)
	if err != nil {
		f.t.Fatal(err)
	}
	defer func() { _ = got.Body.Close() }()
	return response{got.StatusCode, got.Header, string(must.Get(io.ReadAll(got.Body)))}
}

func (f *fixture) expect(path string, status int, parts ...string) response {
	f.t.Helper()
	got := f.get(path, "application/json")
	for _, part := range parts {
		if got.status != status || !strings.Contains(got.body, part) {
			f.t.Errorf("GET %s: got %d %s\nwant %d with %s", path, got.status, got.body, status, part)
		}
	}
	return got
}

func newWatchLog(source usage.Source, onPanic func()) usage.WatchLog {
	return watchlog.New(source, onPanic)
}
