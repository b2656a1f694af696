package scraper

import (
	"context"
	"crypto/tls"
	"fmt"
	"math"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/kubelet"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/pkg/storage"
	"github.com/metricsserver/metrics-server/test/harness/fill"
	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a running scraper with simulated kubelets, on synctest's clock.
type rig struct {
	*Scraper
	t       *testing.T
	fleet   *simkubelet.Fleet
	network network
	// refusal is the status that the kubelets give to the next request, if set.
	refusal atomic.Int32
}

func newRig(t *testing.T, configure func(*Config)) *rig {
	t.Helper()
	r, ca := &rig{t: t}, must.Get(simkubelet.NewAuthority())
	allow := simkubelet.BearerToken("token", simkubelet.Stats, simkubelet.Metrics)
	r.fleet = must.Get(simkubelet.Start(simkubelet.Options{
		SampleInterval: time.Second, Listen: r.network.listen,
		Certificate: func(node string, _ net.IP) (tls.Certificate, error) { return ca.Issue(node, nil) },
		Check: func(request *http.Request, subresource simkubelet.Subresource) int {
			if status := r.refusal.Swap(0); status != 0 {
				return int(status)
			}
			return allow(request, subresource)
		},
	}))
	t.Cleanup(r.fleet.Close)
	config := Config{
		Inventory:  inventory.New(inventory.Options{NodeSelector: must.Get(labels.Parse("!ignored"))}),
		Registerer: prometheus.NewRegistry(),
		Client: must.Get(kubelet.NewClient(kubelet.Config{
			REST: &rest.Config{
				BearerToken: "token", TLSClientConfig: rest.TLSClientConfig{CAData: ca.PEM()}, Dial: r.network.dial,
			},
		})),
		Resolution: 2 * time.Second, Timeout: 1800 * time.Millisecond, Published: func(string) {},
		AddressTypes: []corev1.NodeAddressType{corev1.NodeInternalIP}, UseNodeStatusPort: true,
	}
	configure(&config)
	config.Store = storage.New(GracePeriod(config.Resolution))
	r.Scraper = withSpareCPU(config)
	fill.Inventory(config.Inventory, nil, nil)
	var running sync.WaitGroup
	running.Go(func() { r.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return r
}

// subtest runs one on synctest's clock.
func subtest(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func defaults(*Config) {}

// slowly leaves only the scrapes that are not on the schedule.
func slowly(c *Config) { c.Resolution, c.Timeout = 24*time.Hour, time.Minute }

func (r *rig) addKubelet(name string, fault simkubelet.Fault) (*simkubelet.Node, *corev1.Node) {
	node := must.Get(r.fleet.AddNode(simkubelet.NodeSpec{Name: name, ClockSkew: -3 * time.Hour, Pods: []simkubelet.Pod{{
		Namespace: "ns", Name: name, UID: name, Started: time.Now().Add(-time.Hour),
		Containers: []simkubelet.Container{
			{Name: "app", Usage: simkubelet.Usage{CPU: 0.25, Memory: 1 << 20, RootFS: 1 << 10}},
		},
	}}}))
	node.SetFault(fault)
	r.config.Inventory.SetPod(runningPod(name, name, name))
	object := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	object.Status.Addresses = []corev1.NodeAddress{
		{Type: corev1.NodeInternalIP, Address: node.Address().Addr().String()},
	}
	object.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(node.Address().Port())
	return node, object
}

func (r *rig) addNode(name string, fault simkubelet.Fault) *simkubelet.Node {
	node, object := r.addKubelet(name, fault)
	r.config.Inventory.SetNode(object)
	return node
}

func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	if wait.PollUntilContextTimeout(r.t.Context(), 50*time.Millisecond, time.Minute, true,
		func(context.Context) (bool, error) { return holds(), nil }) != nil {
		r.t.Fatalf("it never happened that %s", what)
	}
}

// keyOn returns the key of the one container on a node. Its pod has the node's name.
func keyOn(node string) sample.Key {
	return sample.Key{
		Pod: sample.HashNamespaced(sample.HashOf("ns"), sample.HashOf(node)), Container: sample.HashOf("app"),
		UID: sample.HashOf(node),
	}
}

func (r *rig) awaits(node string, want reason.Reason) {
	r.t.Helper()
	var v sample.Value
	r.until(fmt.Sprintf("%s gave %s", node, want), func() bool {
		v = r.stored(node).Value(keyOn(node), sample.Now())
		return v.Reason == want
	})
	if want == reason.None && (math.Abs(float64(v.Rate)-0.25e9) > 0.25e7 || v.WorkingSet != 1<<20) {
		r.t.Errorf("%s gave %+v, want 250m and 1Mi", node, v)
	}
}

func TestANewNodeIsScrapedAtOnceWhileOthersHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, slowly)
		for i := range 20 {
			r.addNode(fmt.Sprint("hanging-", i), simkubelet.Hanging)
		}
		r.addNode("healthy", simkubelet.Healthy)
		r.awaits("healthy", reason.None)
		r.until("only the hanging nodes were unsettled",
			func() bool { return r.Progress() == Progress{Unsettled: 20, AnyValues: true} })
	})
}

func TestEachFaultHasItsReasonAndHeals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, defaults)
		faults := map[simkubelet.Fault]reason.Reason{
			simkubelet.Down: reason.KubeletUnreachable, simkubelet.Hanging: reason.KubeletTimeout,
			simkubelet.Dripping:    reason.KubeletTimeout,
			simkubelet.ServerError: reason.KubeletError, simkubelet.Garbage: reason.BadReply,
			simkubelet.SelfSigned:     reason.CertificateNotTrusted,
			simkubelet.ZeroContainers: reason.RuntimeReportsNothing, simkubelet.DuplicateInstances: reason.None,
			simkubelet.NoCertificate: reason.NoServingCertificate, simkubelet.ZeroCPU: reason.ZeroCPUCounter,
			simkubelet.ReviewsFail: reason.ControlPlaneUnavailable,
		}
		for fault := range faults {
			r.addNode(string(fault), fault)
		}
		for fault, want := range faults {
			r.awaits(string(fault), want)
			r.fleet.Node(string(fault)).SetFault(simkubelet.Healthy)
		}
		for fault := range faults {
			r.awaits(string(fault), reason.None)
		}
	})
}

func TestAnOversizeResponseIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, slowly)
		r.addNode("n", simkubelet.Oversize)
		r.awaits("n", reason.ReplyTooLarge)
	})
}

func TestAutoFallsBackAndRarelyRetriesTheSummary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, defaults)
		forbidding := r.addNode("forbidding", simkubelet.SummaryForbidden)
		lacking := r.addNode("lacking", simkubelet.SummaryMissing)
		for _, node := range []*simkubelet.Node{forbidding, lacking} {
			r.awaits(node.Name(), reason.None)
			if asked := node.Requests(simkubelet.ReducedSummary); asked > 2 || node.Requests(simkubelet.Resource) < 3 {
				t.Errorf("%s was asked for the Summary %d times", node.Name(), asked)
			}
		}

		forbidding.SetFault(simkubelet.Healthy)
		r.until("the retry brought the Summary back", func() bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			target := r.targets["forbidding"]
			if target.abort == nil && target.status.source != SourceSummary {
				target.history.health[summaryEndpoint].askedAt = time.Now().Add(-maxPause)
			}
			return target.status.source == SourceSummary
		})
		r.awaits("forbidding", reason.None)
	})
}

func TestAFixedSourceDoesNotFallBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(c *Config) { c.Source = SourceSummary })
		node := r.addNode("n", simkubelet.SummaryForbidden)
		r.awaits("n", reason.Forbidden)
		if node.Requests(simkubelet.Resource) != 0 {
			t.Error("/metrics/resource was read")
		}
	})
}

func TestTheResourceSourceTakesItsSecondSampleEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(c *Config) { slowly(c); c.Source = SourceResource })
		node := r.addNode("n", simkubelet.Healthy)
		r.awaits("n", reason.None)
		if node.Requests(simkubelet.ReducedSummary) != 0 {
			t.Error("the Summary was read")
		}
	})
}

func TestTheAnnotationReplacesThePath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, slowly)
		_, object := r.addKubelet("n", simkubelet.Healthy)
		object.Annotations = map[string]string{"metrics.k8s.io/resource-metrics-path": "/else/where"}
		r.config.Inventory.SetNode(object)
		r.awaits("n", reason.KubeletError)
		if _, detail := r.stored("n").Failure(); !strings.Contains(detail, "GET /else/where: status 404") ||
			!strings.Contains(detail, "annotation metrics.k8s.io/resource-metrics-path") {
			t.Errorf("got %q", detail)
		}
		object.Annotations = nil
		r.config.Inventory.SetNode(object)
		r.awaits("n", reason.None)
	})
}

func TestOneRefusalOfTheTokenCostsNoScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, slowly)
		r.refusal.Store(http.StatusUnauthorized)
		r.addNode("n", simkubelet.Healthy)
		r.awaits("n", reason.None)
	})
}

func TestANodeThatGoesLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, slowly)
		series := func() int {
			return testutil.CollectAndCount(r.metrics.duration) + testutil.CollectAndCount(r.metrics.lastRequest)
		}
		deleted, hanging := r.addNode("deleted", simkubelet.Healthy), r.addNode("hanging", simkubelet.Hanging)
		deselected, object := r.addKubelet("deselected", simkubelet.Healthy)
		r.config.Inventory.SetNode(object)
		r.until("all were scraped", func() bool { return series() == 4 && hanging.Connections() == 1 })

		object.Labels = map[string]string{"ignored": ""}
		r.config.Inventory.SetNode(object)
		r.config.Inventory.DeleteNode("deleted")
		r.config.Inventory.DeleteNode("hanging")
		for _, node := range []*simkubelet.Node{deleted, hanging, deselected} {
			r.until(node.Name()+" was disconnected", func() bool { return node.Connections() == 0 })
			if r.stored(node.Name()) != nil {
				t.Errorf("%s still has values", node.Name())
			}
		}
		if n := series(); n != 0 {
			t.Errorf("%d series are left", n)
		}
	})
}
