package api

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/metrics/pkg/apis/metrics"

	"github.com/metricsserver/metrics-server/internal/usage"
)

// ConvertToTable has the same columns whatever the items hold, so that the rows
// of pages and watch events line up under one header.
func (r *resource) ConvertToTable(_ context.Context, object, options runtime.Object) (*metav1.Table, error) {
	table := &metav1.Table{Rows: []metav1.TableRow{}}
	wanted, _ := options.(*metav1.TableOptions)
	if wanted == nil || !wanted.NoHeaders {
		table.ColumnDefinitions = []metav1.TableColumnDefinition{
			{Name: "Name", Type: "string", Format: "name", Description: "Name of the " + r.noun()},
			{Name: "cpu", Type: "string", Format: "quantity", Description: "CPU use over the window"},
			{Name: "memory", Type: "string", Format: "quantity", Description: "Working set"},
			{Name: "Window", Type: "string", Format: "duration", Description: "Time that the CPU rate covers"},
		}
	}
	list, isList := object.(*usage.List)
	if !isList {
		return table, addRow(table, object)
	}
	table.Rows = slices.Grow(table.Rows, len(list.Items))
	for _, item := range list.Items {
		if err := addRow(table, item.Object()); err != nil {
			return nil, err
		}
		if wanted == nil || wanted.IncludeObject != metav1.IncludeObject {
			// The library takes only the metadata, so the maps of quantities can go.
			table.Rows[len(table.Rows)-1].Object.Object = item
		}
	}
	table.ListMeta = list.ListMeta
	return table, nil
}

func addRow(table *metav1.Table, object runtime.Object) error {
	var meta *metav1.ObjectMeta
	var window metav1.Duration
	var parts []corev1.ResourceList
	switch m := object.(type) {
	case *metrics.NodeMetrics:
		meta, window, parts = &m.ObjectMeta, m.Window, append(parts, m.Usage)
	case *metrics.PodMetrics:
		meta, window = &m.ObjectMeta, m.Window
		for _, container := range m.Containers {
			parts = append(parts, container.Usage)
		}
	default:
		return fmt.Errorf("a %T has no table", object)
	}
	table.ResourceVersion = meta.ResourceVersion
	table.Rows = append(table.Rows, metav1.TableRow{
		Cells:  []any{meta.Name, total(parts, corev1.ResourceCPU), total(parts, corev1.ResourceMemory), window.Duration.String()},
		Object: runtime.RawExtension{Object: object},
	})
	return nil
}

func total(parts []corev1.ResourceList, name corev1.ResourceName) string {
	if len(parts) == 0 {
		return ""
	}
	sum := parts[0][name]
	for _, part := range parts[1:] {
		sum.Add(part[name])
	}
	return sum.String()
}
