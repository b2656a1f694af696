package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	genericapiserver "k8s.io/apiserver/pkg/server"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/test/harness/fill"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

const theHPA = "system:serviceaccount:kube-system:horizontal-pod-autoscaler"

// as returns a handler to which every request comes from one user, with one program.
func (f *fixture) as(name, program string) http.Handler {
	return f.newServer(func(c *genericapiserver.Config) {
		c.Authentication.Authenticator = authenticator.RequestFunc(
			func(request *http.Request) (*authenticator.Response, bool, error) {
				request.Header.Set("User-Agent", program)
				return &authenticator.Response{User: &user.DefaultInfo{Name: name}}, true, nil
			})
	}).Handler
}

// withFailingNode adds the node c, and on it the pods x/lost and z/lost.
func (f *fixture) withFailingNode() *fixture {
	f.addNode("c", nil)
	f.stored("c").Fail(reason.KubeletUnreachable, "dial 192.0.2.7:10250", sample.Now())
	f.inventory.SetPod(podOn("c", "x", "lost", "app"))
	f.inventory.SetPod(podOn("c", "z", "lost", "app"))
	return f
}

func TestAPodListWarnsPeopleOfWhatItSelectsAndLacks(t *testing.T) {
	const why = " pods [kubelet_unreachable]: the kubelet is unreachable; for the fix, run kubectl top pod -n "
	f := newFixture(t, extras{}).populate(6).withFailingNode()
	for path, want := range map[string]string{
		"/pods":                                "no metrics for 2 of 7" + why + "x lost",
		"/namespaces/z/pods":                   "no metrics for 1 of 1" + why + "z lost",
		"/namespaces/y/pods":                   "",
		"/namespaces/x/pods?labelSelector=app": "", // It lacks only p2, which is new.
	} {
		got := f.get(v1Path+path, "")
		if warning := strings.Trim(strings.TrimPrefix(got.header.Get("Warning"), "299 - "), `"`); warning != want ||
			got.status != http.StatusOK {
			t.Errorf("%s: got %d with %q, want %q", path, got.status, warning, want)
		}
	}
	for _, c := range []struct {
		user, program string
		warned        bool
	}{
		{"alice", "k9s", true}, {"system:serviceaccount:x:ci", "kubectl/v1.34.3", true},
		{"system:serviceaccount:x:vpa", "recommender", false}, {theHPA, "kube-controller-manager", false},
	} {
		got := serveOnce(f.as(c.user, c.program), v1Path+"/namespaces/x/pods")
		if got.Code != http.StatusOK || (got.Header().Get("Warning") != "") != c.warned {
			t.Errorf("%+v: got %d with %v", c, got.Code, got.Header())
		}
	}
}

func TestTheHPAGetsTheReasonOnlyInPlaceOfAnEmptyList(t *testing.T) {
	f := newFixture(t, extras{}).populate(6).withFailingNode()
	f.inventory.SetPod(podOn("a", "young", "new", "app"))
	hpa := f.as(theHPA, "kube-controller-manager")
	for namespace, want := range map[string]string{
		"z": "no metrics for 1 of 1 pods [kubelet_unreachable]", "x": `"p0"`, "young": `"items":[]`, "no": `"items":[]`,
	} {
		got := serveOnce(hpa, v1Path+"/namespaces/"+namespace+"/pods")
		if (got.Code == http.StatusNotFound) != (namespace == "z") || !strings.Contains(got.Body.String(), want) {
			t.Errorf("%s: got %d %s", namespace, got.Code, got.Body)
		}
	}
}

func TestAPodThatStartedJustBeforeTheServerIsNew(t *testing.T) {
	f, old, young := newUnsyncedFixture(t, extras{}), podOn("a", "old", "p", "app"), podOn("a", "young", "p", "app")
	young.Status.ContainerStatuses[0].State = running(sample.TimeOf(time.Now()))
	fill.Inventory(f.inventory, nil, []*corev1.Pod{old, young})
	f.addNode("a", nil)
	f.report("a", using(nil, "", 1))
	if got := f.get(v1Path+"/pods", "").header.Get("Warning"); !strings.Contains(got, "1 of 1 pods [not_reported]") {
		t.Errorf("got %q", got)
	}
}

func TestTheHPAIsSparedPendingPods(t *testing.T) {
	for _, config := range []extras{{}, {Watch: true}} {
		f := newFixture(t, config)
		starting, running := podOn("a", "ns", "starting", "app"), podOn("a", "ns", "running", "app")
		initializing(starting)
		f.inventory.SetPod(starting)
		f.inventory.SetPod(running)
		f.report("a", using(starting, "init", 30), using(running, "app", 10))
		f.expect(v1Path+"/namespaces/ns/pods", http.StatusOK, `"running"`, `"starting"`)
		got := serveOnce(f.as(theHPA, ""), v1Path+"/namespaces/ns/pods").Body.String()
		if strings.Contains(got, "starting") || !strings.Contains(got, "running") {
			t.Errorf("with %+v, the HPA got %s", config, got)
		}
	}
}

func TestOldValuesComeWithAWarning(t *testing.T) {
	for _, config := range []extras{{}, {Watch: true}} {
		f := newFixture(t, config).populate(6)
		f.expect(v1Path+"/pods", http.StatusOK, "p1")
		f.stored("b").Fail(reason.KubeletTimeout, "an address", sample.Now())
		for path, want := range map[string]bool{
			"/nodes": true, "/nodes/b": true, "/nodes/a": false, "/pods": true, "/namespaces/x/pods/p1": true,
			"/namespaces/x/pods/p0": false,
		} {
			got := f.get(v1Path+path, "")
			if warning := got.header.Get("Warning"); got.status != http.StatusOK ||
				strings.Contains(warning, "old values, since the last scrape failed for b [kubelet_timeout]") != want {
				t.Errorf("%s: got %d with the warning %q", path, got.status, warning)
			}
		}
		if got := serveOnce(f.as(theHPA, ""), v1Path+"/pods"); got.Code != http.StatusOK ||
			got.Header().Get("Warning") != "" {
			t.Errorf("the HPA got %d with %v", got.Code, got.Header())
		}
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	f := newFixture(t, extras{CustomMetrics: true}).populate(6)
	f.expect(v1Path+"/namespaces/x/pods/p2", http.StatusNotFound, `The pod is on node \"a\"`)
	f.expect(v1Path+"/pods?watch=true", http.StatusMethodNotAllowed, "--enable-watch")
	f.expect(v1Path+"/pods?fieldSelector=report%3Dall", http.StatusBadRequest, "report=gaps")
	const custom = "/apis/custom.metrics.k8s.io/v1beta2"
	f.expect(custom+"/nodes/a/cpu_pressure_waiting_ratio", http.StatusNotFound, "[pressure_off]", "PSI is off")
	f.expect(custom+"/namespaces/x/pods/p0/io_pressure_stalled_ratio", http.StatusNotFound, "[pressure_off]")
	f.expect(custom+"/namespaces/x/pods/p0/processes", http.StatusNotFound, "[not_reported]")
}

func TestTheReportNamesEveryNodeAndAFewPods(t *testing.T) {
	f := newFixture(t, extras{}).populate(6)
	for i := range 50 {
		name := fmt.Sprint("n", i)
		f.addNode(name, nil)
		f.stored(name).Fail(reason.Forbidden, "403", sample.Now())
		f.inventory.SetPod(podOn(name, "z", name, "app"))
	}
	for path, want := range map[string]string{
		"/nodes?": "2 served; forbidden: 50, 50 lasting, 50 named",
		"/pods?": "5 served; forbidden: 50, 50 lasting, 20 named; " +
			"not_reported: 1, 0 lasting, 1 named",
		"/namespaces/y/pods?":          "3 served",
		"/pods?labelSelector=app%3Dx&": "0 served",
	} {
		var report reason.Report
		if err := json.Unmarshal([]byte(f.get(v1Path+path+"fieldSelector=report%3Dgaps", "").body),
			&report); err != nil || report.Kind != reason.ReportKind {
			t.Fatalf("%s: got %+v and %v", path, report, err)
		}
		got := fmt.Sprint(report.Served, " served")
		for _, gap := range report.Gaps {
			got += fmt.Sprintf("; %s: %d, %d lasting, %d named", gap.Reason, gap.Count, gap.Lasting, len(gap.Examples))
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
	const family = "metrics_server_withheld_new_pods"
	got := must.Get(testutil.CollectAndFormat(f.registry, expfmt.TypeTextPlain, family))
	if !strings.HasSuffix(string(got), family+`{reason="not_reported"} 1`+"\n") {
		t.Errorf("got %s", got)
	}
}
