package api

import (
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const externalPath = "/apis/external.metrics.k8s.io/v1beta1"

func TestExternalMetricsAreWholeOrRefused(t *testing.T) {
	f, inNamespace := newFixture(t, Config{ExternalMetrics: true}), externalPath+"/namespaces/any/"
	f.inventory.SetNode(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"pool": "web"}},
		Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{"cpu": apiresource.MustParse("2"), "memory": apiresource.MustParse("1000Mi")}},
	})
	f.addNode("b", map[string]string{"pool": "batch"})
	f.report("a", using(nil, "", 500))
	for name, value := range map[string]string{
		"node_cpu_usage_cores": "500m", "node_memory_working_set_bytes": "524288k", "node_cpu_allocatable_ratio": "250m", "node_memory_allocatable_ratio": "500m",
	} {
		f.expect(inNamespace+name+"?labelSelector=pool%3Dweb", http.StatusOK, `"metricLabels":{"node":"a"}`, `"value":"`+value+`"`)
		f.expect(inNamespace+name, http.StatusNotFound, "1 of the 2 selected nodes", `such as \"b\" [waiting_for_scrape]`)
	}
	if got := wideCells(t, []byte(f.get(v1Path+"/nodes", "application/json"+asTable).body)); got != "[25% 50%]" {
		t.Errorf("the wide table has %s", got)
	}
	f.report("b", using(nil, "", 100))
	if got := f.expect(inNamespace+"node_cpu_usage_cores", http.StatusOK, `"500m"`, `"100m"`); strings.Count(got.body, `"value"`) != 2 {
		t.Errorf("got %s", got.body)
	}
	f.addNode("c", map[string]string{"ignored": "yes"})
	f.expect(inNamespace+"node_cpu_usage_cores", http.StatusNotFound, "[outside_selector]")
	f.expect(inNamespace+"node_cpu_usage_cores?labelSelector=pool%3Dnone", http.StatusOK, `"items":[]`)
	f.expect(inNamespace+"node_cpu_usage_cores?labelSelector="+repeated("k%d!=v", 257), http.StatusBadRequest, "257 requirements")
	f.expect(inNamespace+"cpu_pressure_waiting_ratio", http.StatusNotFound, "begin with node_")
	f.expect(externalPath, http.StatusOK, "node_cpu_pressure_waiting_ratio")
	if custom, off := f.get(customPath, ""), newFixture(t, Config{CustomMetrics: true}).get(externalPath, ""); custom.status != http.StatusNotFound || off.status != http.StatusNotFound {
		t.Errorf("an API whose flag is off answers: %d, %d", custom.status, off.status)
	}
}
