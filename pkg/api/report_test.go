package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"

	"github.com/metricsserver/metrics-server/internal/common/report"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

func (f *fixture) reportPages(path string) (items []report.Item, pages int) {
	f.t.Helper()
	for next := ""; pages == 0 || next != ""; pages++ {
		var page report.Page
		got := f.get(v1Path+path+"&continue="+next, "application/json")
		if json.Unmarshal([]byte(got.body), &page) != nil || page.Kind != "UsageReport" {
			f.t.Fatalf("%s: got %s", path, got.body)
		}
		for _, item := range page.Items {
			if item.Reason != "" && page.Explanations[item.Reason] == "" {
				f.t.Errorf("%+v is not explained", item)
			}
		}
		items, next = append(items, page.Items...), page.Continue
	}
	return items, pages
}

func asJSON(items []report.Item) string { return string(must.Get(json.Marshal(items))) }

func TestTheReportOnAbsencesHasEveryOneInBoundedPages(t *testing.T) {
	f, served := newFixture(t, extras{}), podOn("a", "ns", "served", "app")
	f.inventory.SetPod(served)
	f.inventory.SetPod(podOn("gone", "other", "orphan", "app"))
	for i := range report.MaxValues + 1 {
		f.inventory.SetPod(podOn("a", "ns", fmt.Sprint("new-", i), "app"))
	}
	f.report("a", using(served, "app", 1))
	f.addNode("b", map[string]string{"ignored": "yes"})

	items, pages := f.reportPages("/namespaces/ns/pods?fieldSelector=report%3Dabsences&limit=9999")
	if len(items) != report.MaxValues+1 || pages != 2 {
		t.Errorf("got %d items in %d pages", len(items), pages)
	}
	for path, want := range map[string]string{
		"/pods?fieldSelector=report%3Dabsences,spec.nodeName%3Dgone": `[{"namespace":"other",` +
			`"name":"orphan","reason":"node_unknown"}]`,
		"/nodes?labelSelector=ignored&fieldSelector=report%3Dabsences": `[{"name":"b","reason":"outside_selector"}]`,
		"/pods?fieldSelector=report%3Dabsences,metadata.name%3Dserved": "null",
	} {
		if items, _ := f.reportPages(path); asJSON(items) != want {
			t.Errorf("%s: got %s, want %s", path, asJSON(items), want)
		}
	}
	f.expect(v1Path+"/pods?fieldSelector=report%3Dthrottling", http.StatusBadRequest, "--enable-throttling")
}

func TestThrottlingIsAbsentWithAReason(t *testing.T) {
	f := newFixture(t, extras{Throttling: true, CustomMetrics: true})
	for _, namespace := range []string{"ns", "other"} {
		limited := podOn("a", namespace, "limited", "app", "free")
		limited.Spec.Containers[0].Resources.Limits = corev1.ResourceList{
			corev1.ResourceCPU: apiresource.MustParse("1"),
		}
		f.inventory.SetPod(limited)
	}
	f.inventory.SetPod(podOn("a", "ns", "free", "app"))
	const want = `[{"namespace":"ns","name":"limited","reason":"waiting_for_scrape",` +
		`"containers":[{"name":"app","reason":"waiting_for_scrape"}]}]`
	if items, _ := f.reportPages("/namespaces/ns/pods?fieldSelector=report%3Dthrottling"); asJSON(items) != want {
		t.Errorf("got %v", items)
	}
	f.expect(customPath+"/namespaces/ns/pods/free/cpu_throttled_ratio", http.StatusNotFound, "[no_cpu_limit]")
	f.expect(customPath+"/nodes/a/cpu_pressure_stalled_ratio", http.StatusNotFound, "could not find the metric")
	newFixture(t, extras{CustomMetrics: true}).expect(customPath+"/namespaces/ns/pods/*/cpu_throttled_ratio",
		http.StatusNotFound, "could not find the metric")
}

func TestTheReportOnSizingHasOnlyWhatWasServed(t *testing.T) {
	f := newFixture(t, extras{})
	whole, partial := podOn("a", "ns", "whole", "app"), podOn("a", "ns", "partial", "app", "unreported")
	f.inventory.SetPod(whole)
	f.inventory.SetPod(partial)
	first := []sample.Sample{using(whole, "app", 100), using(partial, "app", 100)}
	f.report("a", first...)
	f.report("a", after(15, first[0]), after(15, first[1]))

	items, _ := f.reportPages("/namespaces/ns/pods?fieldSelector=report%3Dsizing")
	if len(items) != 1 || items[0].Name != "whole" {
		t.Fatalf("got %s", asJSON(items))
	}
	// Its counter is at 101.5 s, after 1,015 s.
	got := items[0].Containers[0].Observed
	if got.PeakBytes != 100<<20 || got.P95NanoCores < 94e6 || got.P95NanoCores > 106e6 || *got.MeanNanoCores != 100e6 {
		t.Errorf("got %s", asJSON(items))
	}
	f.expect(v1Path+"/nodes?fieldSelector=report%3Dsizing", http.StatusBadRequest, "only for pods")
}

func TestTheReportOnVolumesNeedsAnyOneExtra(t *testing.T) {
	const query = "?fieldSelector=report%3Dvolumes"
	newFixture(t, extras{}).expect(v1Path+"/pods"+query, http.StatusBadRequest,
		"--enable-ephemeral-storage", report.TurnedOff)

	f := newFixture(t, extras{CustomMetrics: true})
	pod := podOn("a", "ns", "db", "app")
	for _, claim := range []string{"data", "data", "block"} {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}})
	}
	f.inventory.SetPod(pod)
	f.inventory.SetPod(podOn("a", "ns", "without-claims", "app"))
	summary := strings.ReplaceAll(`{"node": {"nodeName": "a",
	  "runtime": {"imageFs": {NOW, "capacityBytes": 100, "availableBytes": 30, "usedBytes": 5,
	    "inodes": 10, "inodesFree": 6, "inodesUsed": 1}}},
	  "pods": [{"podRef": {"namespace": "ns", "name": "db", "uid": "db"}, "volume": [
	    {NOW, "pvcRef": {"namespace": "ns", "name": "data"},
	      "capacityBytes": 100, "availableBytes": 5, "usedBytes": 90},
	    {NOW, "pvcRef": {"namespace": "ns", "name": "block"},
	      "capacityBytes": 100, "availableBytes": 0, "usedBytes": 0},
	    {NOW, "pvcRef": {"namespace": "ns", "name": "other"},
	      "capacityBytes": 9, "availableBytes": 8, "usedBytes": 1}
	  ]}]}`, "NOW", `"time": "2026-01-01T00:00:00Z"`)
	// Ephemeral storage alone decodes the least.
	f.extras.EphemeralStorage, f.extras.CustomMetrics = true, false
	f.summary("a", summary)

	f.expect(v1Path+"/pods"+query, http.StatusOK, `"items":[{"namespace":"ns","name":"db","node":"a","volumes":[`+
		`{"name":"block","reason":"no_volume_stats"},`+
		`{"name":"data","filesystem":{"capacityBytes":100,"usedBytes":90,"availableBytes":5}}]}]`)
	f.expect(v1Path+"/nodes"+query, http.StatusOK, `{"name":"nodefs","reason":"no_volume_stats"}`,
		`"imagefs","filesystem":{"capacityBytes":100,"usedBytes":70,"availableBytes":30,"inodes":10,"inodesUsed":4}`)
}
