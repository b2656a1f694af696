package api

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const customPath = "/apis/custom.metrics.k8s.io/v1beta2"

func fullSummary(second int) string {
	at := fmt.Sprintf(`"time":"2026-01-02T03:04:%02dZ"`, second)
	network := fmt.Sprintf(`"network":{%s,"rxBytes":%d}`, at, 1000*second)
	pod := func(name, claim string) string {
		return fmt.Sprintf(
			`{"podRef":{"namespace":"ns","name":%[1]q,"uid":%[1]q},%[3]s,
			"cpu":{%[4]s,"psi":{"some":{"total":5,"avg60":12.5}}},
			"volume":[{%[4]s,"usedBytes":25,"capacityBytes":100,"pvcRef":{"namespace":"ns","name":%[2]q}}]}`,
			name, claim, network, at)
	}
	return fmt.Sprintf(
		`{"node":{%s,"systemContainers":[{"name":"pods","cpu":{%s,"usageCoreNanoSeconds":%d},
		"memory":{"workingSetBytes":1024}}]},"pods":[%s,%s]}`,
		network, at, 500_000_000*second, pod("web", "data"), pod("host", "not-its-claim"))
}

func TestCustomMetrics(t *testing.T) {
	f := newFixture(t, extras{CustomMetrics: true})
	f.inventory.SetNode(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "a"},
		Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{"cpu": apiresource.MustParse("2")}},
	})
	web, host := podOn("a", "ns", "web", "app"), podOn("a", "ns", "host", "app")
	web.Spec.Volumes = []corev1.Volume{
		{
			VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"},
			},
		},
	}
	host.Spec.HostNetwork = true
	f.inventory.SetPod(web)
	f.inventory.SetPod(host)
	f.summary("a", fullSummary(10))
	f.expect(customPath+"/nodes/a/network_receive_bytes_per_second", http.StatusNotFound, "waiting_for_second_sample")
	f.summary("a", fullSummary(20))

	for path, value := range map[string]string{
		"/nodes/a/network_receive_bytes_per_second": "1k", "/nodes/*/pods_cpu_usage_cores": "500m",
		"/nodes/a/pods_cpu_allocatable_ratio":                          "250m",
		"/namespaces/ns/pods/*/network_receive_bytes_per_second":       "1k",
		"/namespaces/ns/pods/web/cpu_pressure_waiting_ratio":           "125m",
		"/namespaces/ns/persistentvolumeclaims/data/volume_used_ratio": "250m",
		"/namespaces/ns/persistentvolumeclaims/*/volume_used_bytes":    "25",
	} {
		if got := f.expect(customPath+path, http.StatusOK,
			`"value":"`+value+`"`); strings.Count(got.body, `"value"`) != 1 {
			t.Errorf("%s has more than one value: %s", path, got.body)
		}
	}
	for path, why := range map[string]string{
		"/namespaces/ns/pods/host/network_receive_bytes_per_second":             "host_network",
		"/namespaces/ns/pods/web/processes":                                     "not_reported",
		"/namespaces/ns/pods/web/network_transmit_bytes_per_second":             "not_reported",
		"/nodes/a/pods_memory_allocatable_ratio":                                "not_reported",
		"/namespaces/ns/persistentvolumeclaims/not-its-claim/volume_used_bytes": "not_mounted",
		"/nodes/a/nonsense": "could not find the metric",
	} {
		f.expect(customPath+path, http.StatusNotFound, why)
	}
	const noneHasIt = customPath + "/namespaces/ns/pods/*/network_transmit_bytes_per_second"
	f.expect(noneHasIt, http.StatusOK, `"items":[]`)
	if got := serveOnce(f.as(theHPA, ""), noneHasIt); got.Code != http.StatusNotFound ||
		!strings.Contains(got.Body.String(), "[host_network]") {
		t.Errorf("the HPA got %d %s", got.Code, got.Body)
	}
	f.expect(customPath, http.StatusOK, "pods/processes")
	f.expect(customPath+"/namespaces/ns/persistentvolumeclaims/*/volume_used_bytes?labelSelector=a",
		http.StatusBadRequest, "name the claim")
	if got := newFixture(t, extras{}).get(customPath, ""); got.status != http.StatusNotFound {
		t.Errorf("with the flag off, got %d", got.status)
	}
}
