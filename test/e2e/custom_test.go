package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

// networkTolerance is the largest error of a rate, with timestamps in whole seconds and the shortest window, 5 s.
const networkTolerance = 0.2

type values = map[string]float64

// customMetrics returns the true values for one object of each kind, by resource and metric.
func customMetrics() values {
	return values{
		"pods/network_receive_bytes_per_second":  400_000,
		"pods/network_transmit_bytes_per_second": 100_000,
		"pods/cpu_pressure_waiting_ratio":        0.25,
		"pods/cpu_pressure_stalled_ratio":        0.125,
		"pods/memory_pressure_waiting_ratio":     0.06,
		"pods/memory_pressure_stalled_ratio":     0.03,
		"pods/io_pressure_waiting_ratio":         0.5,
		"pods/io_pressure_stalled_ratio":         0.4,
		"pods/memory_rss_bytes":                  40 * mi,
		"pods/processes":                         7,
		"pods/ephemeral_storage_used_bytes":      47 * mi,

		"persistentvolumeclaims/volume_used_bytes":        750 * mi,
		"persistentvolumeclaims/volume_used_ratio":        0.75,
		"persistentvolumeclaims/volume_inodes_used_ratio": 0.1,

		"nodes/network_receive_bytes_per_second":  8_000_000,
		"nodes/network_transmit_bytes_per_second": 2_000_000,
		"nodes/cpu_pressure_waiting_ratio":        0.12,
		"nodes/memory_pressure_waiting_ratio":     0.04,
		"nodes/memory_pressure_stalled_ratio":     0.02,
		"nodes/io_pressure_waiting_ratio":         0.3,
		"nodes/io_pressure_stalled_ratio":         0.15,
		"nodes/root_filesystem_used_ratio":        0.2,
		"nodes/image_filesystem_used_ratio":       0.05,
		"nodes/kubelet_cpu_usage_cores":           0.04,
		"nodes/runtime_cpu_usage_cores":           0.02,
		"nodes/pods_cpu_usage_cores":              0.265,
		"nodes/kubelet_memory_working_set_bytes":  96 * mi,
		"nodes/runtime_memory_working_set_bytes":  64 * mi,
		"nodes/pods_memory_working_set_bytes":     600 * mi,
		"nodes/pods_cpu_allocatable_ratio":        0.265 / 16,
		"nodes/pods_memory_allocatable_ratio":     600.0 / (64 << 10),
	}
}

// customValues returns each described object's value. Both versions have these fields.
func (e *environment) customValues(ctx context.Context, api cluster.API, uri string) (values, error) {
	result := e.get("/apis/" + string(api) + "/" + uri).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, err := result.Raw()
	if err != nil {
		return nil, err
	}
	var list struct {
		APIVersion cluster.API
		Items      []struct {
			DescribedObject corev1.ObjectReference
			Value           resource.Quantity
		}
	}
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, err
	}
	got := values{}
	for _, item := range list.Items {
		got[item.DescribedObject.Kind+" "+item.DescribedObject.Name] = item.Value.AsApproximateFloat64()
	}
	return got, same(api, list.APIVersion)
}

func TestCustomMetricsAreDiscoverableAndTrue(t *testing.T) {
	t.Parallel()
	e := extras(t)
	objects := map[string]struct{ path, described string }{
		"pods":                   {"namespaces/shop/pods/web-1/", "Pod web-1"},
		"persistentvolumeclaims": {"namespaces/shop/persistentvolumeclaims/db-data/", "PersistentVolumeClaim db-data"},
		"nodes":                  {"nodes/node-a/", "Node node-a"},
	}
	for _, api := range []cluster.API{cluster.CustomMetricsV1beta1, cluster.CustomMetricsV1beta2} {
		list, err := e.Client.Discovery().ServerResourcesForGroupVersion(string(api))
		must.Succeed(t, err)
		var listed, known []string
		for _, metric := range list.APIResources {
			listed = append(listed, fmt.Sprintf("%s namespaced=%t", metric.Name, metric.Namespaced))
		}
		for name, want := range customMetrics() {
			kind, metric, _ := strings.Cut(name, "/")
			known = append(known, fmt.Sprintf("%s namespaced=%t", name, kind != "nodes"))
			tolerance := 0.001
			if strings.HasPrefix(metric, "network_") {
				tolerance = networkTolerance
			}
			must.Eventually(t, func(ctx context.Context) error {
				got, err := e.customValues(ctx, api, objects[kind].path+metric)
				wanted := values{objects[kind].described: want}
				err = errors.Join(err, same(wanted, got, cmpopts.EquateApprox(tolerance, 0)))
				if err != nil {
					return fmt.Errorf("%s %s: %w", api, name, err)
				}
				return nil
			})
		}
		slices.Sort(listed)
		slices.Sort(known)
		must.Succeed(t, same(known, listed))
	}
}

func TestCustomMetricsSelectAndOmit(t *testing.T) {
	t.Parallel()
	e := extras(t)
	for uri, want := range map[string]values{
		"namespaces/shop/pods/*/processes?labelSelector=app%3Dweb":    {"Pod web-1": 7, "Pod web-2": 3},
		"namespaces/shop/pods/*/processes?labelSelector=name%3Dweb-2": {"Pod web-2": 3},
		// node-b's kernel tracks no pressure, so it and its pods have no stat rather than zero.
		"namespaces/shop/pods/*/io_pressure_waiting_ratio?labelSelector=app%3Dweb": {"Pod web-1": 0.5},
		"nodes/*/io_pressure_waiting_ratio?labelSelector=zone":                     {"Node node-a": 0.3},
	} {
		must.Eventually(t, func(ctx context.Context) error {
			got, err := e.customValues(ctx, cluster.CustomMetricsV1beta2, uri)
			return errors.Join(err, same(want, got, cmpopts.EquateApprox(0.001, 0)))
		})
	}
	for _, uri := range []string{
		"namespaces/shop/pods/web-2/io_pressure_waiting_ratio",
		"namespaces/shop/pods/web-1/no_such_metric",
		"namespaces/shop/pods/pending/processes",
		"namespaces/batch/persistentvolumeclaims/db-data/volume_used_bytes",
	} {
		_, err := e.customValues(t.Context(), cluster.CustomMetricsV1beta2, uri)
		if err := refused(err, apierrors.IsNotFound); err != nil {
			t.Errorf("%s: %v", uri, err)
		}
	}
}
