package api

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

// populate spreads pods over nodes a and b and namespaces x and y, with 30 to an
// app. Pod 2 is withheld.
func (f *fixture) populate(pods int) *fixture {
	f.addNode("b", map[string]string{"zone": "west"})
	samples := map[string][]sample.Sample{"a": {using(nil, "", 500)}, "b": {using(nil, "", 700)}}
	for i := range pods {
		pod := podOn([]string{"a", "b"}[i%2], []string{"x", "y"}[2*i/pods], fmt.Sprintf("p%d", i), "app", "side")
		pod.Labels = map[string]string{"app": fmt.Sprint("app", i/30)}
		f.inventory.SetPod(pod)
		if i != 2 {
			samples[pod.Spec.NodeName] = append(samples[pod.Spec.NodeName],
				using(pod, "app", 10), using(pod, "side", 5))
		}
	}
	for node, reported := range samples {
		f.report(node, reported...)
	}
	return f
}

func (f *fixture) podNames(namespace string, options metav1.ListOptions) (names []string, next string) {
	list := must.Get(f.client.MetricsV1beta1().PodMetricses(namespace).List(f.t.Context(), options))
	for _, pod := range list.Items {
		names = append(names, pod.Name)
	}
	return names, list.Continue
}

func TestSelectors(t *testing.T) {
	f := newFixture(t, extras{}).populate(6)
	for _, c := range []struct{ namespace, labels, fields, want string }{
		{want: "p0 p1 p3 p4 p5"}, {namespace: "y", want: "p3 p4 p5"},
		{labels: "app=app0", namespace: "x", want: "p0 p1"}, {labels: "app=none"},
		{fields: "spec.nodeName=b", want: "p1 p3 p5"}, {fields: "spec.nodeName!=b,metadata.name!=p0", want: "p4"},
		{fields: "metadata.namespace=x", want: "p0 p1"}, {fields: "metadata.namespace=x", namespace: "y"},
		{fields: "metadata.name=p4", want: "p4"},
	} {
		if got, _ := f.podNames(c.namespace,
			metav1.ListOptions{LabelSelector: c.labels, FieldSelector: c.fields}); strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
	for _, options := range []metav1.ListOptions{
		{LabelSelector: "zone=west"}, {FieldSelector: "metadata.name!=a"}, {FieldSelector: "metadata.name=b"},
	} {
		if got := must.Get(f.client.MetricsV1().NodeMetricses().List(t.Context(), options)).Items; len(got) != 1 ||
			got[0].Usage.Cpu().MilliValue() != 700 || got[0].Labels["zone"] != "west" {
			t.Errorf("%+v: got %v", options, got)
		}
	}
}

func TestPagesMayComeFromAnyReplica(t *testing.T) {
	replicas := []*fixture{newFixture(t, extras{}).populate(700), newFixture(t, extras{Watch: true}).populate(700)}
	want, _ := replicas[0].podNames("", metav1.ListOptions{})
	var got []string
	for page, options := 0, (metav1.ListOptions{Limit: 233}); page == 0 || options.Continue != ""; page++ {
		var names []string
		names, options.Continue = replicas[page%2].podNames("", options)
		if len(names) != 233 {
			t.Fatalf("page %d has %d items", page, len(names))
		}
		got = append(got, names...)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %d pods, want %d", len(got), len(want))
	}
}

func TestBadRequestsSayWhy(t *testing.T) {
	f := newFixture(t, extras{})
	token := encodeToken(inventory.Position{Namespace: "x", Name: "p"}, 0)
	for path, why := range map[string]string{
		"/pods?labelSelector=a+in+b":             "expected: '('",
		"/pods?fieldSelector=status.phase%3Dx":   "only metadata.name, metadata.namespace, spec.nodeName",
		"/nodes?fieldSelector=spec.nodeName%3Dx": "field label not supported",
		"/pods?continue=junk":                    "not issued by metrics-server",
		"/nodes?continue=" + token:               "another resource",
		"/namespaces/y/pods?continue=" + token:   "another namespace",
	} {
		f.expect(v1Path+path, http.StatusBadRequest, why)
	}
	f.expect(v1Path+"/pods?watch=true", http.StatusMethodNotAllowed, "watch is not supported")
	f.expect(v1Path+"/nodes/nowhere", http.StatusNotFound, "not found")
	newUnsyncedFixture(t, extras{}).expect(v1Path+"/pods", http.StatusServiceUnavailable, "still listing")
}

func TestFormats(t *testing.T) {
	f := newFixture(t, extras{}).populate(2)
	const as = "application/json;g=meta.k8s.io;v=v1;as="
	for _, c := range []struct{ path, accept, want string }{
		{"/pods", "application/yaml", "cpu: 10m"},
		{"/pods?pretty=true", "application/json", `"cpu": "10m"`},
		{"/pods", as + "Table", `"cells":["p0","15m","15Mi","30s","a",`},
		{"/pods?includeObject=Object", as + "Table", `"object":{"kind":"PodMetrics"`},
		{"/nodes/b", as + "Table", `"cells":["b","700m","700Mi","30s",`},
		{"/pods?labelSelector=none", as + "Table", `"rows":[]`},
		{"/pods", as + "PartialObjectMetadataList", `"name":"p1","namespace":"y"`},
		{"/nodes/b", as + "PartialObjectMetadata", `"labels":{"zone":"west"}`},
	} {
		if got := f.get(v1Path+c.path, c.accept); got.status != http.StatusOK || !strings.Contains(got.body, c.want) {
			t.Errorf("%+v: got %d %s", c, got.status, got.body)
		}
	}
}

func TestOnlyLargeListsAreCompressed(t *testing.T) {
	f := newFixture(t, extras{}).populate(2000)
	for query, want := range map[string]bool{"": true, "?limit=10": false, "?continue=garbage": false} {
		for _, format := range []string{"application/json", "application/vnd.kubernetes.protobuf", "application/yaml"} {
			var sizes [2]int
			var statuses [2]int
			for i, client := range []*http.Transport{{}, {DisableCompression: true}} {
				request := must.Get(
					http.NewRequestWithContext(t.Context(), http.MethodGet, f.url+v1Path+"/pods"+query, nil))
				request.Header.Set("Accept", format)
				response, err := client.RoundTrip(request)
				if err != nil {
					t.Fatal(err)
				}
				sizes[i], statuses[i] = len(must.Get(io.ReadAll(response.Body))), response.StatusCode
				_ = response.Body.Close()
				client.CloseIdleConnections()
				if response.Uncompressed != (want && !client.DisableCompression) {
					t.Errorf("%s as %s: compressed is %t", query, format, response.Uncompressed)
				}
			}
			if sizes[0] != sizes[1] || statuses[0] != statuses[1] {
				t.Errorf("%s as %s: with and without gzip, got %d bytes and the statuses %d", query,
					format, sizes, statuses)
			}
		}
	}
}

func TestTheWarningOnNodeListsIsBounded(t *testing.T) {
	f := newFixture(t, extras{}).populate(2)
	f.addNode("unwanted", map[string]string{"ignored": ""})
	if warning := f.get(v1Path+"/nodes", "").header.Get("Warning"); warning != "" {
		t.Errorf("a complete list has the warning %s", warning)
	}
	causes := []reason.Reason{
		reason.CertificateNotTrusted, reason.CertificateNotTrusted, reason.Forbidden,
		reason.KubeletUnreachable, reason.BadReply,
	}
	for i := range 500 {
		name := fmt.Sprintf("n%03d-%s", i, strings.Repeat("x", 240))
		f.addNode(name, nil)
		f.stored(name).Fail(causes[i%len(causes)], "detail", sample.Now())
	}
	warning := f.get(v1Path+"/nodes", "").header.Get("Warning")
	for _, part := range []string{
		"500 of 502 nodes: n000-", "and 197 more [certificate_not_trusted]", "--kubelet-insecure-tls",
		"100 more for other reasons",
	} {
		if !strings.Contains(warning, part) || len(warning) > 1600 {
			t.Errorf("%q is not in these %d bytes: %s", part, len(warning), warning)
		}
	}
}
