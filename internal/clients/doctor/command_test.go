package doctor

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	restfake "k8s.io/client-go/rest/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

// fakeCluster serves the objects of some facts, and Helm's Secrets. The server has every permission, except on the
// resource that denied names.
func fakeCluster(f *facts, denied string, secrets ...metav1.PartialObjectMetadata) (Cluster, *fake.Clientset) {
	s := &f.server
	meta := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: s.Namespace, Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: s.Name},
		}
	}
	client := fake.NewSimpleClientset(s.service, s.deployment, &s.pods[0],
		&corev1.ServiceAccount{ObjectMeta: meta(s.Name)}, &corev1.ServiceAccount{ObjectMeta: meta(s.Name + "-kubelet")},
		&discoveryv1.EndpointSlice{
			ObjectMeta: meta(s.Name), Ports: make([]discoveryv1.EndpointPort, 1),
			Endpoints: make([]discoveryv1.Endpoint, 1),
		})
	client.PrependReactor("create", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		review := action.(clienttesting.CreateAction).GetObject().(*authorizationv1.SubjectAccessReview)
		review.Status.Allowed = review.Spec.ResourceAttributes.Resource != denied
		return true, review, nil
	})
	raw := &restfake.RESTClient{NegotiatedSerializer: scheme.Codecs.WithoutConversion()}
	raw.Client = restfake.CreateHTTPClient(func(request *http.Request) (*http.Response, error) {
		var list struct{ Items []apiService }
		for _, a := range f.apis {
			list.Items = append(list.Items, a.object)
		}
		body, err := json.Marshal(map[string]any{
			"apiservices": list, "nodes": f.nodes.Report, "pods": f.pods.Report,
			"secrets": metav1.PartialObjectMetadataList{Items: secrets},
		}[path.Base(request.URL.Path)])
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, err
	})
	return Cluster{Client: client, raw: raw, namespace: "default"}, client
}

func TestWhatIsObserved(t *testing.T) {
	for name, c := range map[string]struct {
		denied    string
		change    func(*fake.Clientset) error
		want      string
		wantFault bool
	}{
		"all is well":                   {want: "ok Ready: 1 of 1 pod"},
		"the server may not use Leases": {denied: "leases", want: "warning The server lacks permissions: list leases"},
		"the kubelet account is deleted": {wantFault: true, change: func(c *fake.Clientset) error {
			return c.CoreV1().ServiceAccounts("kube-system").Delete(t.Context(),
				"metrics-server-kubelet", metav1.DeleteOptions{})
		}, want: "missing: ServiceAccount kube-system/metrics-server-kubelet\n"},
		"the Service is deleted": {wantFault: true, change: func(c *fake.Clientset) error {
			return c.CoreV1().Services("kube-system").Delete(t.Context(), "metrics-server", metav1.DeleteOptions{})
		}, want: "missing: Service kube-system/metrics-server\n"},
		"the user may not list pods": {change: func(c *fake.Clientset) error {
			c.PrependReactor("*", "pods", func(a clienttesting.Action) (bool, runtime.Object, error) {
				return true, nil, apierrors.NewForbidden(a.GetResource().GroupResource(), "", io.EOF)
			})
			return nil
		}, want: "unchecked Could not check the server's pods"},
	} {
		cluster, client := fakeCluster(healthy(), c.denied)
		if c.change != nil {
			must.Succeed(t, c.change(client))
		}
		d := cluster.Examine(t.Context(), false)
		text := textOf(t, d)
		if !strings.Contains(text, c.want) || d.Healthy == c.wantFault {
			t.Errorf("%s: healthy is %t:\n%s", name, d.Healthy, text)
		}
	}
}

func TestAServerThatNoAPIServiceNamesIsNotRead(t *testing.T) {
	f := healthy()
	f.apis = nil
	f.server.service.Labels = map[string]string{"k8s-app": "metrics-server", "app.kubernetes.io/name": "metrics-server"}
	cluster, client := fakeCluster(f, "secrets")
	text := textOf(t, cluster.Examine(t.Context(), false))
	if !strings.Contains(text, "no metrics server is registered") || strings.Contains(text, "Run:") {
		t.Errorf("got:\n%s", text)
	}
	for _, action := range client.Actions() {
		if resource := action.GetResource().Resource; resource == "services" || resource == "deployments" {
			t.Errorf("the doctor read %s", resource)
		}
	}
}

func TestNoLogIsReadFromANodeThatIsNotReady(t *testing.T) {
	f := healthy()
	f.stopPod(corev1.ContainerState{})
	node := f.addNode("a")
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	cluster, client := fakeCluster(f, "")
	must.Succeed(t, client.Tracker().Add(node))
	text := textOf(t, cluster.Examine(t.Context(), false))
	readsLog := func(action clienttesting.Action) bool { return action.GetSubresource() == "log" }
	if !strings.Contains(text, "the node a has Ready=Unknown") || slices.ContainsFunc(client.Actions(), readsLog) {
		t.Errorf("after %v, got:\n%s", client.Actions(), text)
	}
}

func TestWhichRevisionIsAppliedAgain(t *testing.T) {
	revision := func(version, status string) metav1.PartialObjectMetadata {
		labels := map[string]string{"version": version, "status": status}
		return metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: labels}}
	}
	for name, c := range map[string]struct {
		history []metav1.PartialObjectMetadata
		// claimed is the release that the Deployment's annotation names. The APIService's names ms.
		claimed string
		want    string
	}{
		"the newest, if it is deployed": {
			history: []metav1.PartialObjectMetadata{revision("10", "deployed"), revision("9", "superseded")},
			claimed: "ms", want: "Run: helm --namespace ops rollback ms 10",
		},
		"none after a failed upgrade": {
			history: []metav1.PartialObjectMetadata{revision("1", "deployed"), revision("2", "failed")}, claimed: "ms",
		},
		"none without a history": {claimed: "ms"},
		"none of a release that only the Deployment names": {
			history: []metav1.PartialObjectMetadata{revision("1", "deployed")}, claimed: "tenant",
		},
	} {
		f := healthy()
		f.byHelm()
		f.server.deployment.Annotations = maps.Clone(f.server.deployment.Annotations)
		f.server.deployment.Annotations["meta.helm.sh/release-name"] = c.claimed
		cluster, _ := fakeCluster(f, "secrets", c.history...)
		text := textOf(t, cluster.Examine(t.Context(), false))
		if got := regexp.MustCompile("Run:.*").FindString(text); got != c.want {
			t.Errorf("%s: got:\n%s", name, text)
		}
	}
}

func TestHowLongItWaits(t *testing.T) {
	for name, c := range map[string]struct {
		afterInstall bool
		lasting      int
		want         time.Duration
	}{
		"it waits for someone to fix a lasting gap":            {lasting: 2, want: time.Minute},
		"after an install, it waits for the first values":      {afterInstall: true, lasting: 0, want: time.Minute},
		"after an install, it stops at once for a lasting gap": {afterInstall: true, lasting: 2, want: 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := healthy()
			f.failNodes(reason.NotReported, "a", "b")
			f.nodes.Gaps[0].Lasting, f.pods.Gaps[0].Lasting = c.lasting, c.lasting
			var out strings.Builder
			o := options{afterInstall: c.afterInstall, wait: time.Minute, format: "json"}
			o.Out = &out
			o.cluster, _ = fakeCluster(f, "")
			start := time.Now()
			err := o.run(t.Context())
			if err == nil || time.Since(start) != c.want ||
				strings.Count(out.String(), `"healthy": false`) != 1 {
				t.Errorf("%s: got %v after %s:\n%s", name, err, time.Since(start), &out)
			}
		})
	}
}

func TestBadCommandLines(t *testing.T) {
	for args, want := range map[string]string{
		"-o yaml": "text or json", "nodes": "takes no argument", "--colour": "--help",
		"--kubeconfig=missing": "missing",
	} {
		command := NewCommand("test", genericiooptions.NewTestIOStreamsDiscard())
		command.SetArgs(strings.Fields(args))
		err := command.Execute()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", args, err)
		}
	}
}

func TestTextFromTheClusterIsShortenedAndMadePrintable(t *testing.T) {
	f := finding{Status: fault, Summary: "Nodes", Cause: strings.Repeat("\x1b[2J\n", 1e5), remedy: remedy{
		Command: quote("kubectl", "a\nb"), See: quote("kubectl", "a'; rm -rf $HOME"),
	}}
	for range 5000 {
		f.Objects = append(f.Objects, "node")
	}
	got := textOf(t, Diagnosis{Findings: []finding{f}})
	if len(got) > 1500 || strings.Count(got, "\n") != 3 || strings.Contains(got, "\x1b") ||
		!strings.Contains(got, "and 4990 more") || strings.Contains(got, "Run:") ||
		!strings.Contains(got, `kubectl 'a'\''; rm -rf $HOME'`) {
		t.Errorf("got %s", got)
	}
}
