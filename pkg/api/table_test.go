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
)

// wideCells checks that each row fits the header, and returns the first's cells after the released four.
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

func TestTheWideTable(t *testing.T) {
	const (
		full    = "resources: {requests: {cpu: 100m, memory: 100Mi}, limits: {cpu: 200m, memory: 400Mi}}"
		sidecar = "restartPolicy: Always, "
	)
	// The containers a and b use 30m and 20m, and as many MiB.
	for object, want := range map[string]string{
		"spec: {containers: [{name: a, " + full + "}, {name: b, " + full + "}]}":                                                                              "[a 25% 12% 25% 6%]",
		"spec: {containers: [{name: a, " + full + "}], initContainers: [{name: b, " + sidecar + full + "}, {name: done, " + full + "}]}":                      "[a 25% 12% 25% 6%]",
		"spec: {containers: [{name: a}, {name: b}]}":                                                                                                          "[a <none> <none> <none> <none>]",
		"spec: {containers: [{name: a, " + full + "}], initContainers: [{" + sidecar + "name: b}]}":                                                           "[a <partial> <partial> <partial> <partial>]",
		"spec: {containers: [{name: a, " + full + "}, {name: b, resources: {requests: {cpu: 0}, limits: {cpu: 0}}}]}":                                         "[a 50% <partial> <partial> <partial>]",
		"spec: {containers: [{name: a}, {name: b}], " + full + "}":                                                                                            "[a 50% 25% 50% 12%]",
		"spec: {containers: [{name: a}, {name: b}], overhead: {cpu: 100m}, " + full + "}":                                                                     "[a 25% 25% 50% 12%]",
		"spec: {containers: [{name: a, resources: {limits: {cpu: 10m, memory: 7Ei}}}, {name: b, resources: {limits: {cpu: 10m, memory: 7Ei}}}]}":              "[a <none> 250% <none> 0%]",
		"{spec: {containers: [{name: a, " + full + "}, {name: b, " + full + "}]}, status: {containerStatuses: [{name: a, resources: {limits: {cpu: 50m}}}]}}": "[a 25% 20% 25% <partial>]",
	} {
		f, pod := newFixture(t, Config{}), podOn("a", "ns", "web")
		if err := yaml.Unmarshal([]byte(object), pod); err != nil {
			t.Fatal(err)
		}
		f.inventory.SetPod(pod)
		f.report("a", using(pod, "a", 30), using(pod, "b", 20))
		for _, path := range []string{"/pods?limit=1", "/namespaces/ns/pods/web"} {
			if got := wideCells(t, []byte(f.get(v1Path+path, "application/json"+asTable).body)); got != want {
				t.Errorf("%s of %s: got %s, want %s", path, object, got, want)
			}
		}
	}
}

func TestAWatchOfTablesFollowsAResize(t *testing.T) {
	f, pod := newFixture(t, Config{Watch: true}), podOn("a", "ns", "web", "app")
	request := func(cpu string) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: apiresource.MustParse(cpu)}
		f.inventory.SetPod(pod)
	}
	request("100m")
	f.report("a", using(pod, "app", 50))
	watch := must(http.NewRequestWithContext(t.Context(), http.MethodGet, f.url+v1Path+"/pods?watch=true&timeoutSeconds=60", nil))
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
		if err := events.Decode(&event); err != nil || !strings.HasPrefix(event.Type+wideCells(t, event.Object.Raw), want) {
			t.Fatalf("got %s %s and %v, want %s", event.Type, event.Object.Raw, err, want)
		}
	}
	expect("ADDED[a 50%")
	request("200m")
	expect("MODIFIED[a 25%")
	f.inventory.DeletePod("ns", "web")
	expect("DELETED[a 25%")
}
