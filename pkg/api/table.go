package api

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/metricsserver/metrics-server/internal/common/podresources"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// columns returns the same columns for all items, so that the rows of all pages and watch events fit under one header.
// kubectl shows the columns of priority 1 only with -o wide.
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
			wide("CPU/Allocatable", "CPU use as a percentage of allocatable"),
			wide("Memory/Allocatable", "Working set as a percentage of allocatable"))
	}
	return append(columns, wide("Node", "Node that the pod runs on"),
		wide("CPU/Request", "CPU use as a percentage of requests, as the HPA computes it"),
		wide("CPU/Limit",
			"CPU use of the container, or whole pod, nearest to its limit, as a percentage of that limit"),
		wide("Memory/Request", "Working set as a percentage of requests, as the HPA computes it"),
		wide("Memory/Limit",
			"Working set of the container, or whole pod, nearest to its limit, as a percentage of that limit"))
}

// presenter returns the function that turns an item into the object for the library. For a Table that is the item
// itself, because a Table shows requests and limits, which the API's types do not have.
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
		table.ResourceVersion = usage.FormatVersion(object.Version)
		table.Rows = append(table.Rows, rowOf(object, whole))
	default:
		// A bookmark has only metadata.
		metadata, err := meta.Accessor(object)
		if err != nil {
			return nil, fmt.Errorf("a %T has no table: %w", object, err)
		}
		table.ResourceVersion = metadata.GetResourceVersion()
		table.Rows = append(table.Rows, metav1.TableRow{
			Cells: slices.Repeat([]any{""}, len(r.columns())), Object: runtime.RawExtension{Object: object},
		})
	}
	return table, nil
}

func rowOf(item *usage.Item, whole bool) metav1.TableRow {
	var nanocores int64
	var total inventory.Amounts
	for _, u := range item.Usages {
		used := amountsOf(u)
		nanocores += u.NanoCores
		total.CPU += used.CPU
		total.Memory += used.Memory
	}
	// These two are rounded as in kubectl top.
	cpu, memory := fmt.Sprintf("%dm", podresources.Millicores(nanocores)), fmt.Sprintf("%dMi", total.Memory>>20)
	cells := append(make([]any, 0, 9), item.Name, cpu, memory, item.Window.String())
	requests := item.Resources.Value().Requests
	if item.IsNode() {
		cells = append(cells, percentage(total.CPU, requests.CPU), percentage(total.Memory, requests.Memory))
	} else {
		cells = append(cells, item.Node.Value(),
			percentage(total.CPU, requests.CPU),
			nearestLimit(item, total, func(a inventory.Amounts) inventory.Amount { return a.CPU }),
			percentage(total.Memory, requests.Memory),
			nearestLimit(item, total, func(a inventory.Amounts) inventory.Amount { return a.Memory }))
	}
	// Usually the library takes only the metadata from a row's object, so the full object is built only on request.
	row := metav1.TableRow{Cells: cells, Object: runtime.RawExtension{Object: item}}
	if whole {
		row.Object.Object = item.Object()
	}
	return row
}

// amountsOf rounds a container's CPU up, as the HPA does.
func amountsOf(u usage.Usage) inventory.Amounts {
	return inventory.Amounts{
		CPU: inventory.Amount(podresources.Millicores(u.NanoCores)), Memory: inventory.Amount(u.Memory),
	}
}

// nearestLimit returns the highest use of any limit, as a percentage. That container would be killed or throttled
// first. In a pod with several containers, the result also names it.
func nearestLimit(item *usage.Item, total inventory.Amounts, pick func(inventory.Amounts) inventory.Amount) string {
	resources := item.Resources.Value()
	name, used, limit := "whole pod", pick(total), pick(resources.PodLimits)
	for _, u := range item.Usages {
		itsUse, itsLimit := pick(amountsOf(u)), pick(resources.LimitsOf(u.Name))
		if itsLimit > 0 && (limit == 0 || float64(itsUse)/float64(itsLimit) > float64(used)/float64(limit)) {
			name, used, limit = u.Name.Value(), itsUse, itsLimit
		}
	}
	if limit == inventory.NoAmount || len(item.Usages) == 1 {
		return percentage(used, limit)
	}
	return percentage(used, limit) + " (" + name + ")"
}

// percentage rounds down, as the HPA and kubectl top do.
func percentage(used, of inventory.Amount) string {
	switch of {
	case inventory.NoAmount:
		return "<none>"
	case inventory.PartialAmount:
		return "<partial>"
	}
	return strconv.FormatFloat(math.Floor(100*float64(used)/float64(of)), 'f', 0, 64) + "%"
}
