package api

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/usage"
)

// columns are the same whatever the items hold, so that the rows of pages and watch
// events line up under one header. kubectl shows those of priority 1 with -o wide.
func (r *resource) columns() []metav1.TableColumnDefinition {
	columns := []metav1.TableColumnDefinition{
		{Name: "Name", Type: "string", Format: "name", Description: "Name of the " + r.noun()},
		{Name: "cpu", Type: "string", Format: "quantity", Description: "CPU use over the window"},
		{Name: "memory", Type: "string", Format: "quantity", Description: "Working set"},
		{Name: "Window", Type: "string", Format: "duration", Description: "Time that the CPU rate covers"},
	}
	wide := func(name, description string) metav1.TableColumnDefinition {
		return metav1.TableColumnDefinition{Name: name, Type: "string", Priority: 1, Description: description}
	}
	if r.ofNodes {
		return append(columns,
			wide("CPU/Allocatable", "CPU use as a percentage of allocatable"), wide("Memory/Allocatable", "Working set as a percentage of allocatable"))
	}
	return append(columns, wide("Node", "Node that the pod runs on"),
		wide("CPU/Request", "CPU use as a percentage of requests, as the HPA has it"), wide("CPU/Limit", "CPU use as a percentage of limits"),
		wide("Memory/Request", "Working set as a percentage of requests, as the HPA has it"), wide("Memory/Limit", "Working set as a percentage of limits"))
}

// presenter returns how one item is handed to the library. A Table needs more than the API's types hold.
func presenter(ctx context.Context) func(*usage.Item) runtime.Object {
	if c := conversionOf(ctx); c != nil && c.Convert.Kind == "Table" {
		return func(item *usage.Item) runtime.Object { return item.Clone() }
	}
	return (*usage.Item).Object
}

// ConvertToTable implements rest.TableConvertor.
func (r *resource) ConvertToTable(_ context.Context, object, options runtime.Object) (*metav1.Table, error) {
	table := &metav1.Table{Rows: []metav1.TableRow{}}
	wanted, _ := options.(*metav1.TableOptions)
	if wanted == nil || !wanted.NoHeaders {
		table.ColumnDefinitions = r.columns()
	}
	whole := wanted != nil && wanted.IncludeObject == metav1.IncludeObject
	switch object := object.(type) {
	case *usage.List:
		table.ListMeta, table.Rows = object.ListMeta, slices.Grow(table.Rows, len(object.Items))
		for _, item := range object.Items {
			table.Rows = append(table.Rows, rowOf(item, whole))
		}
	case *usage.Item:
		table.ResourceVersion, table.Rows = usage.FormatVersion(object.Version), append(table.Rows, rowOf(object, whole))
	default:
		// A bookmark has only metadata.
		metadata, err := meta.Accessor(object)
		if err != nil {
			return nil, fmt.Errorf("a %T has no table: %w", object, err)
		}
		table.ResourceVersion = metadata.GetResourceVersion()
		table.Rows = append(table.Rows, metav1.TableRow{Cells: slices.Repeat([]any{""}, len(r.columns())), Object: runtime.RawExtension{Object: object}})
	}
	return table, nil
}

func rowOf(item *usage.Item, whole bool) metav1.TableRow {
	var total usage.Usage
	var millicores int64
	for _, u := range item.Usages {
		// The HPA rounds each container up.
		millicores += (u.NanoCores + 999_999) / 1_000_000
		total.NanoCores, total.Memory = total.NanoCores+u.NanoCores, total.Memory+u.Memory
	}
	quantities, has := total.ResourceList(), item.Resources.Value()
	cpu, memory := quantities[corev1.ResourceCPU], quantities[corev1.ResourceMemory]
	cells := append(make([]any, 0, 9), item.Name, cpu.String(), memory.String(), item.Window.String())
	if item.IsNode() {
		cells = append(cells, percentage(millicores, has.Requests.CPU), percentage(total.Memory, has.Requests.Memory))
	} else {
		cells = append(cells, item.Node.Value(), percentage(millicores, has.Requests.CPU), percentage(millicores, has.Limits.CPU),
			percentage(total.Memory, has.Requests.Memory), percentage(total.Memory, has.Limits.Memory))
	}
	// Unless it is to be whole, the library takes only the metadata, so the maps of quantities are spared.
	row := metav1.TableRow{Cells: cells, Object: runtime.RawExtension{Object: item}}
	if whole {
		row.Object.Object = item.Object()
	}
	return row
}

// percentage rounds down, as the HPA and kubectl top do.
func percentage(used int64, of inventory.Amount) string {
	switch of {
	case inventory.NoAmount:
		return "<none>"
	case inventory.PartialAmount:
		return "<partial>"
	}
	return strconv.FormatFloat(math.Floor(100*float64(used)/float64(of)), 'f', 0, 64) + "%"
}
