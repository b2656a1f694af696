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

func (f *fixture) setPoolNode(name, label, value string, ready corev1.ConditionStatus) {
	f.inventory.SetNode(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{label: value}},
		Status: corev1.NodeStatus{
			Allocatable: corev1.ResourceList{
				"cpu": apiresource.MustParse("2"), "memory": apiresource.MustParse("1000Mi"),
			},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}},
		},
	})
	if f.inventory.Node(name).Selected && f.stored(name) == nil {
		f.store.Add(name)
	}
}

func TestAPoolsMembersAreReadyAndHaveGivenAValue(t *testing.T) {
	f, path := newFixture(t, extras{ExternalMetrics: true}), externalPath+"/namespaces/any/node_cpu_usage_cores"
	setReady := func(name string, ready corev1.ConditionStatus) { f.setPoolNode(name, "pool", "web", ready) }
	expect := func(when string, members int) {
		t.Helper()
		if got := f.get(path, "application/json"); got.status != http.StatusOK ||
			strings.Count(got.body, `"value"`) != members {
			t.Errorf("%s: got %s, want %d members", when, got.body, members)
		}
	}
	setReady("a", corev1.ConditionTrue)
	f.report("a", using(nil, "", 500))
	setReady("b", corev1.ConditionFalse)
	expect("a node has registered", 1)
	setReady("b", corev1.ConditionTrue)
	expect("it is Ready, and has no value yet", 1)
	f.report("b", using(nil, "", 100))
	expect("it has a value", 2)
	setReady("b", corev1.ConditionUnknown)
	expect("it is dead, and its value lingers", 1)

	setReady("b", corev1.ConditionTrue)
	f.store.Remove("b")
	f.expect(path, http.StatusNotFound, "1 of the 2 selected nodes", `such as \"b\"`)
	setReady("b", corev1.ConditionUnknown)
	expect("it is dead", 1)
	setReady("b", corev1.ConditionTrue)
	expect("it is back, and has no value yet", 1)
}

func TestExternalMetricsAreWholeOrRefused(t *testing.T) {
	f, inNamespace := newFixture(t, extras{ExternalMetrics: true}), externalPath+"/namespaces/any/"
	f.setPoolNode("a", "pool", "web", corev1.ConditionTrue)
	f.setPoolNode("b", "pool", "batch", corev1.ConditionTrue)
	f.report("a", using(nil, "", 500))
	for name, value := range map[string]string{
		"node_cpu_usage_cores": "500m", "node_memory_working_set_bytes": "524288k",
		"node_cpu_allocatable_ratio": "250m", "node_memory_allocatable_ratio": "500m",
	} {
		f.expect(inNamespace+name+"?labelSelector=pool%3Dweb", http.StatusOK,
			`"metricLabels":{"node":"a"}`, `"value":"`+value+`"`)
		f.expect(inNamespace+name+"?labelSelector=pool%3Dbatch", http.StatusNotFound, "1 of the 1 selected nodes",
			`such as \"b\" [waiting_for_scrape]`)
	}
	if got := wideCells(t, []byte(f.get(v1Path+"/nodes", "application/json"+asTable).body)); got != "[25% 50%]" {
		t.Errorf("the wide table has %s", got)
	}
	f.report("b", using(nil, "", 100))
	if got := f.expect(inNamespace+"node_cpu_usage_cores", http.StatusOK, `"500m"`,
		`"100m"`); strings.Count(got.body, `"value"`) != 2 {
		t.Errorf("got %s", got.body)
	}
	f.setPoolNode("c", "ignored", "yes", corev1.ConditionTrue)
	f.expect(inNamespace+"node_cpu_usage_cores", http.StatusNotFound, "[outside_selector]")
	f.expect(inNamespace+"node_cpu_usage_cores?labelSelector=pool%3Dnone", http.StatusOK, `"items":[]`)
	f.expect(inNamespace+"node_cpu_usage_cores?labelSelector="+repeated("k%d!=v", 257),
		http.StatusBadRequest, "257 requirements")
	f.expect(inNamespace+"cpu_pressure_waiting_ratio", http.StatusNotFound, "begin with node_")
	f.expect(externalPath, http.StatusOK, "node_cpu_pressure_waiting_ratio")
	if custom, off := f.get(customPath, ""), newFixture(t, extras{CustomMetrics: true}).get(externalPath,
		""); custom.status != http.StatusNotFound || off.status != http.StatusNotFound {
		t.Errorf("an API whose flag is off answers: %d, %d", custom.status, off.status)
	}
}
