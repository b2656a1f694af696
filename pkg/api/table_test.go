package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/metricsserver/metrics-server/test/harness/must"
)

// wideCells checks that each row fits the header, and returns the wide cells of the first row.
func wideCells(t *testing.T, encoded []byte) string {
	t.Helper()
	var table metav1.Table
	if err := json.Unmarshal(encoded, &table); err != nil || len(table.Rows) == 0 {
		t.Fatalf("got %s: %v", encoded, err)
	}
	for i, column := range table.ColumnDefinitions {
		if len(table.Rows[0].Cells) != len(table.ColumnDefinitions) || (column.Priority == 0) != (i < 4) {
			t.Errorf("the columns do not fit: %s", encoded)
		}
	}
	return fmt.Sprint(table.Rows[0].Cells[4:])
}

// percentages are the two wide cells of one resource.
type percentages struct{ ofRequest, ofLimit string }

func TestTheWideTable(t *testing.T) {
	const (
		full    = "resources: {requests: {cpu: 100m, memory: 100Mi}, limits: {cpu: 200m, memory: 400Mi}}"
		sidecar = "restartPolicy: Always, "
	)
	// The containers a and b use 30m and 20m, and as many MiB.
	const (
		bare     = "containers: [{name: a}, {name: b}], "
		aAnd     = "containers: [{name: a, " + full + "}, "
		onlyA    = "containers: [{name: a, " + full + "}], "
		withBoth = aAnd + "{name: b, " + full + "}]"
	)
	for _, c := range []struct {
		name string
		// spec and status are YAML.
		spec, status        string
		wantCPU, wantMemory percentages
	}{
		{
			name:       "both containers have requests and limits",
			spec:       withBoth,
			wantCPU:    percentages{ofRequest: "25%", ofLimit: "15% (a)"},
			wantMemory: percentages{ofRequest: "25%", ofLimit: "7% (a)"},
		},
		{
			name:       "a sidecar counts, and an ordinary init container does not",
			spec:       onlyA + "initContainers: [{name: b, " + sidecar + full + "}, {name: done, " + full + "}]",
			wantCPU:    percentages{ofRequest: "25%", ofLimit: "15% (a)"},
			wantMemory: percentages{ofRequest: "25%", ofLimit: "7% (a)"},
		},
		{
			name:       "there are no requests or limits",
			spec:       bare,
			wantCPU:    percentages{ofRequest: "<none>", ofLimit: "<none>"},
			wantMemory: percentages{ofRequest: "<none>", ofLimit: "<none>"},
		},
		{
			name:       "a sidecar has no requests",
			spec:       onlyA + "initContainers: [{" + sidecar + "name: b}]",
			wantCPU:    percentages{ofRequest: "<partial>", ofLimit: "15% (a)"},
			wantMemory: percentages{ofRequest: "<partial>", ofLimit: "7% (a)"},
		},
		{
			name:       "a request of zero counts as set",
			spec:       aAnd + "{name: b, resources: {requests: {cpu: 0}, limits: {cpu: 0}}}]",
			wantCPU:    percentages{ofRequest: "50%", ofLimit: "15% (a)"},
			wantMemory: percentages{ofRequest: "<partial>", ofLimit: "7% (a)"},
		},
		{
			name:       "a small container is near its limit, while the pod is far from the sum of limits",
			spec:       aAnd + "{name: b, resources: {limits: {memory: 21Mi}}}]",
			wantCPU:    percentages{ofRequest: "<partial>", ofLimit: "15% (a)"},
			wantMemory: percentages{ofRequest: "<partial>", ofLimit: "95% (b)"},
		},
		{
			name:       "only the pod as a whole has resources",
			spec:       bare + full,
			wantCPU:    percentages{ofRequest: "50%", ofLimit: "25% (whole pod)"},
			wantMemory: percentages{ofRequest: "50%", ofLimit: "12% (whole pod)"},
		},
		{
			name:       "overhead is added to the pod's requests",
			spec:       bare + "overhead: {cpu: 100m}, " + full,
			wantCPU:    percentages{ofRequest: "25%", ofLimit: "25% (whole pod)"},
			wantMemory: percentages{ofRequest: "50%", ofLimit: "12% (whole pod)"},
		},
		{
			name:       "both the pod and a container have limits",
			spec:       "containers: [{name: a, resources: {limits: {cpu: 40m, memory: 399Mi}}}, {name: b}], " + full,
			wantCPU:    percentages{ofRequest: "50%", ofLimit: "75% (a)"},
			wantMemory: percentages{ofRequest: "50%", ofLimit: "12% (whole pod)"},
		},
		{
			name:       "one limit is exceeded, and the other is huge",
			spec:       "containers: [{name: a, resources: {limits: {cpu: 10m, memory: 7Ei}}}, {name: b}]",
			wantCPU:    percentages{ofRequest: "<none>", ofLimit: "300% (a)"},
			wantMemory: percentages{ofRequest: "<none>", ofLimit: "0% (a)"},
		},
		{
			name:       "during a container's resize, the limit in its status counts",
			spec:       withBoth,
			status:     "containerStatuses: [{name: a, resources: {limits: {cpu: 50m}}}]",
			wantCPU:    percentages{ofRequest: "25%", ofLimit: "60% (a)"},
			wantMemory: percentages{ofRequest: "25%", ofLimit: "5% (b)"},
		},
		{
			name:       "during the whole pod's resize, the limit in its status counts",
			spec:       bare + full,
			status:     "resources: {limits: {cpu: 100m, memory: 100Mi}}",
			wantCPU:    percentages{ofRequest: "50%", ofLimit: "50% (whole pod)"},
			wantMemory: percentages{ofRequest: "50%", ofLimit: "50% (whole pod)"},
		},
		{
			name:       "the pod's status is ignored if its spec has no limit for the whole pod",
			spec:       withBoth,
			status:     "resources: {limits: {cpu: 1m, memory: 1Mi}}",
			wantCPU:    percentages{ofRequest: "25%", ofLimit: "15% (a)"},
			wantMemory: percentages{ofRequest: "25%", ofLimit: "7% (a)"},
		},
	} {
		object := "{spec: {" + c.spec + "}, status: {" + c.status + "}}"
		want := fmt.Sprint([]string{
			"a", c.wantCPU.ofRequest, c.wantCPU.ofLimit, c.wantMemory.ofRequest, c.wantMemory.ofLimit,
		})
		f, pod := newFixture(t, extras{}), podOn("a", "ns", "web")
		if err := yaml.Unmarshal([]byte(object), pod); err != nil {
			t.Fatal(err)
		}
		f.inventory.SetPod(pod)
		f.report("a", using(pod, "a", 30), using(pod, "b", 20))
		for _, path := range []string{"/pods?limit=1", "/namespaces/ns/pods/web"} {
			if got := wideCells(t, []byte(f.get(v1Path+path, "application/json"+asTable).body)); got != want {
				t.Errorf("%s: %s: got %s, want %s", c.name, path, got, want)
			}
		}
	}
}

func TestTheTableRoundsAsKubectlTopDoes(t *testing.T) {
	f, pod := newFixture(t, extras{}), podOn("a", "ns", "web", "a", "b")
	f.inventory.SetPod(pod)
	a, b := using(pod, "a", 1), using(pod, "b", 1)
	a.Rate, a.Counter, a.WorkingSet = 1_193_232_638, 1_193_232_638_000, 62320<<10
	b.Rate, b.Counter, b.WorkingSet = 100_000, 100_000_000, 2<<30
	f.report("a", a, b)
	if got := f.get(v1Path+"/pods", "application/json"+asTable).body; !strings.Contains(got,
		`["web","1194m","2108Mi",`) {
		t.Errorf("got %s", got)
	}
}

func TestAWatchOfTablesFollowsAResize(t *testing.T) {
	f, pod := newFixture(t, extras{Watch: true}), podOn("a", "ns", "web", "app")
	request := func(cpu string) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: apiresource.MustParse(cpu)}
		f.inventory.SetPod(pod)
	}
	request("100m")
	f.report("a", using(pod, "app", 50))
	watch := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet,
		f.url+v1Path+"/pods?watch=true&timeoutSeconds=60", nil))
	watch.Header.Set("Accept", "application/json"+asTable)
	response, err := http.DefaultClient.Do(watch)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	events := json.NewDecoder(response.Body)
	expect := func(want string) {
		t.Helper()
		var event metav1.WatchEvent
		if err := events.Decode(&event); err != nil ||
			!strings.HasPrefix(event.Type+wideCells(t, event.Object.Raw), want) {
			t.Fatalf("got %s %s and %v, want %s", event.Type, event.Object.Raw, err, want)
		}
	}
	expect("ADDED[a 50%")
	request("200m")
	expect("MODIFIED[a 25%")
	f.inventory.DeletePod("ns", "web")
	expect("DELETED[a 25%")
}
