package custommetrics

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/metrics/pkg/apis/external_metrics"
	"sigs.k8s.io/custom-metrics-apiserver/pkg/provider"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// ListAllExternalMetrics returns the external metrics, for discovery.
func (p *Provider) ListAllExternalMetrics() (all []provider.ExternalMetricInfo) {
	for _, name := range slices.Sorted(maps.Keys(p.external)) {
		all = append(all, provider.ExternalMetricInfo{Metric: name})
	}
	return all
}

// GetExternalMetric returns one item for each selected node that is a member. The namespace is ignored. If a member has
// no value, the whole request fails: the HPA adds up the items, and would scale down on a sum that is too low.
func (p *Provider) GetExternalMetric(
	ctx context.Context, _ string, nodes labels.Selector, info provider.ExternalMetricInfo,
) (*external_metrics.ExternalMetricValueList, error) {
	resource := schema.GroupResource{
		Group: external_metrics.GroupName, Resource: reason.Printable(info.Metric, maxQuoted),
	}
	m := p.external[info.Metric]
	if m == nil {
		err := provider.NewMetricNotFoundError(schema.GroupResource{Resource: "nodes"}, resource.Resource)
		err.ErrStatus.Message += "; all names begin with " + externalPrefix +
			", and kubectl get --raw /apis/external.metrics.k8s.io/v1beta1 lists them"
		return nil, err
	}
	if err := p.join.Synced(); err != nil {
		return nil, err
	}
	query, err := usage.NewQuery(ctx, "", nodes, nil)
	if err != nil {
		return nil, err
	}
	if p.join.Inventory.Stale() {
		return nil, usage.Absence{Reason: reason.StaleInventory}.NotFound(resource, "", info.Metric)
	}
	readings, _ := p.readNodes(query.PodQuery, m) // only claims can fail
	if err := query.Err(); err != nil {
		return nil, err
	}
	list := &external_metrics.ExternalMetricValueList{
		Items: make([]external_metrics.ExternalMetricValue, 0, len(readings)),
	}
	var lacking, joining []string
	for _, node := range slices.Sorted(maps.Keys(readings)) {
		r := readings[node]
		switch {
		case !p.members.isReady(node):
			// A node that is not Ready is left out of the sum.
		case r.why == reason.None:
			list.Items = append(list.Items, external_metrics.ExternalMetricValue{
				MetricName: info.Metric, MetricLabels: map[string]string{"node": node},
				Timestamp: usage.Timestamp(r.time), WindowSeconds: r.windowSeconds(), Value: r.quantity(),
			})
		case r.why != reason.OutsideSelector && p.members.isJoining(node, info.Metric):
			joining = append(joining, node)
		default:
			lacking = append(lacking, node)
		}
	}
	if len(list.Items) == 0 {
		// If all nodes are still joining, return an error with the reason, and not an empty list.
		lacking = append(lacking, joining...)
	}
	if len(lacking) > 0 {
		what := fmt.Sprintf("%s, since %d of the %d selected nodes lack it, such as %q",
			info.Metric, len(lacking), len(lacking)+len(list.Items), lacking[0])
		return nil, usage.Absence{Reason: readings[lacking[0]].why}.NotFound(resource, "", what)
	}
	return list, nil
}

// NodeChanged must be called when a node's record or its values have changed.
func (p *Provider) NodeChanged(name string) {
	p.members.update(name, p.join.Inventory, func(node *inventory.Node, metric string) bool {
		return p.readNode(node, p.external[metric], sample.Now()).why == reason.None
	})
}
