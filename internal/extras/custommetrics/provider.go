package custommetrics

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"unique"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/metrics/pkg/apis/custom_metrics"
	"sigs.k8s.io/custom-metrics-apiserver/pkg/provider"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/extras/throttling"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// maxQuoted limits the length of a name that an error message repeats from the request.
const maxQuoted = 253

// objectKind is a kind of object that has custom metrics.
type objectKind struct {
	resource, kind string
	namespaced     bool
	metrics        map[string]metric
	// read returns the metric of every object that the query selects, by name.
	read func(inventory.PodQuery, metric) (map[string]reading, error)
}

// Provider implements provider.MetricsProvider. It is safe for concurrent use.
type Provider struct {
	join     *usage.Join
	kinds    []objectKind
	external map[string]metric
	members  *members
}

// NewProvider returns a provider that reads its values through the join. throttled is nil if throttling is off.
func NewProvider(join *usage.Join, throttled *throttling.Store) *Provider {
	p := &Provider{join: join, external: externalMetrics()}
	p.members = newMembers(slices.Collect(maps.Keys(p.external)))
	p.kinds = []objectKind{
		{resource: "nodes", kind: "Node", metrics: nodeMetrics(), read: p.readNodes},
		{
			resource: "persistentvolumeclaims", kind: "PersistentVolumeClaim", namespaced: true,
			metrics: claimMetrics(), read: p.readClaims,
		},
		{resource: "pods", kind: "Pod", namespaced: true, metrics: podMetrics(throttled), read: p.readPods},
	}
	return p
}

// ListAllMetrics returns the custom metrics, for discovery.
func (p *Provider) ListAllMetrics() (all []provider.CustomMetricInfo) {
	for _, kind := range p.kinds {
		for _, name := range slices.Sorted(maps.Keys(kind.metrics)) {
			all = append(all, provider.CustomMetricInfo{
				GroupResource: schema.GroupResource{Resource: kind.resource}, Namespaced: kind.namespaced, Metric: name,
			})
		}
	}
	return all
}

// GetMetricByName returns the value of one object, or an error that says why it has none.
func (p *Provider) GetMetricByName(
	ctx context.Context, name types.NamespacedName, info provider.CustomMetricInfo, series labels.Selector,
) (*custom_metrics.MetricValue, error) {
	kind, readings, err := p.read(info,
		usage.Query{PodQuery: inventory.PodQuery{Namespace: name.Namespace, Name: name.Name}}, series)
	if err != nil {
		return nil, err
	}
	quoted := reason.Printable(name.Name, maxQuoted)
	r, exists := readings[name.Name]
	switch {
	case !exists && kind.resource == "persistentvolumeclaims":
		r.why = reason.NotMounted
	case !exists && kind.resource == "pods":
		r.why = p.join.Explain(ctx, inventory.Position(name)).Reason
	}
	if !exists && r.why == reason.None {
		return nil, apierrors.NewNotFound(info.GroupResource, quoted)
	}
	if r.why != reason.None {
		return nil, usage.Absence{Reason: r.why, Node: r.node}.NotFound(info.GroupResource, quoted,
			fmt.Sprintf("%s for %s %q", info.Metric, kind.kind, quoted))
	}
	value := valueOf(kind, name, info.Metric, r)
	return &value, nil
}

// GetMetricBySelector returns the values of the selected objects, and leaves out those without one. If none has a
// value, the HPA gets an error with the reason, which it shows in its status.
func (p *Provider) GetMetricBySelector(
	ctx context.Context, namespace string, selector labels.Selector,
	info provider.CustomMetricInfo, series labels.Selector,
) (*custom_metrics.MetricValueList, error) {
	query, err := usage.NewQuery(ctx, namespace, selector, nil)
	if err != nil {
		return nil, err
	}
	kind, readings, err := p.read(info, query, series)
	if err != nil {
		return nil, err
	}
	list := &custom_metrics.MetricValueList{Items: make([]custom_metrics.MetricValue, 0, len(readings))}
	names := slices.Sorted(maps.Keys(readings))
	for _, name := range names {
		if r := readings[name]; r.why == reason.None {
			list.Items = append(list.Items,
				valueOf(kind, types.NamespacedName{Namespace: namespace, Name: name}, info.Metric, r))
		}
	}
	if len(list.Items) == 0 && len(names) > 0 && usage.AskedByHPA(ctx) {
		return nil, usage.Absence{Reason: readings[names[0]].why}.NotFound(info.GroupResource, names[0],
			fmt.Sprintf("%s for any selected %s, such as %q", info.Metric, kind.kind, names[0]))
	}
	return list, nil
}

func (p *Provider) read(
	info provider.CustomMetricInfo, query usage.Query, series labels.Selector,
) (*objectKind, map[string]reading, error) {
	if err := p.join.Synced(); err != nil {
		return nil, nil, err
	}
	if !series.Matches(labels.Set{}) {
		return nil, nil, apierrors.NewBadRequest("these metrics have no labels; remove the metric's selector")
	}
	for i := range p.kinds {
		kind := &p.kinds[i]
		m := kind.metrics[info.Metric]
		isThatResource := info.GroupResource == schema.GroupResource{Resource: kind.resource}
		if m != nil && isThatResource && info.Namespaced == kind.namespaced {
			readings, err := kind.read(query.PodQuery, m)
			return kind, readings, cmp.Or(err, query.Err())
		}
	}
	resource := schema.GroupResource{Resource: reason.Printable(info.GroupResource.String(), maxQuoted)}
	return nil, nil, provider.NewMetricNotFoundError(resource, reason.Printable(info.Metric, maxQuoted))
}

func valueOf(kind *objectKind, name types.NamespacedName, metricName string, r reading) custom_metrics.MetricValue {
	return custom_metrics.MetricValue{
		DescribedObject: custom_metrics.ObjectReference{
			APIVersion: "v1", Kind: kind.kind, Namespace: name.Namespace, Name: name.Name,
		},
		Metric:        custom_metrics.MetricIdentifier{Name: metricName},
		Timestamp:     usage.Timestamp(r.time),
		Value:         r.quantity(),
		WindowSeconds: r.windowSeconds(),
	}
}

func (p *Provider) readNodes(query inventory.PodQuery, m metric) (map[string]reading, error) {
	readings, now := map[string]reading{}, sample.Now()
	for _, node := range p.join.Inventory.Nodes() {
		hasOtherName := query.Name != "" && node.Name != query.Name
		if query.Cancelled() || hasOtherName || query.Labels != nil && !query.Labels.Matches(node.Labels) {
			continue
		}
		readings[node.Name] = p.readNode(node, m, now)
	}
	return readings, nil
}

func (p *Provider) readNode(node *inventory.Node, m metric, now sample.Instant) reading {
	values, why := p.join.ValuesOf(unique.Make(node.Name))
	if why != reason.None {
		return reading{why: why}
	}
	return m(&subject{values: values, node: node, now: now})
}

func (p *Provider) readPod(pod *inventory.Pod, claim sample.Hash, m metric) reading {
	values, key, why := p.join.ValuesOfPod(pod)
	if why != reason.None {
		return reading{why: p.join.TrueReason(why), node: pod.Node.Value()}
	}
	r := m(&subject{values: values, pod: pod, key: key, claim: claim, now: sample.Now()})
	r.why, r.node = p.join.TrueReason(r.why), pod.Node.Value()
	return r
}

func (p *Provider) readPods(query inventory.PodQuery, m metric) (map[string]reading, error) {
	readings := map[string]reading{}
	for pod := range p.join.Inventory.Pods(query) {
		readings[pod.Name] = p.readPod(pod, 0, m)
	}
	return readings, nil
}

// readClaims takes a claim's value only from a kubelet that runs a pod whose spec names that claim.
func (p *Provider) readClaims(query inventory.PodQuery, m metric) (map[string]reading, error) {
	if query.Labels != nil && !query.Labels.Empty() {
		return nil, apierrors.NewBadRequest(
			"claims cannot be selected by label, since metrics-server does not read them; name the claim")
	}
	readings := map[string]reading{}
	for pod := range p.join.Inventory.Pods(inventory.PodQuery{Namespace: query.Namespace}) {
		for _, claim := range pod.Claims {
			if len(pod.Running) == 0 || query.Name != "" && claim != query.Name {
				continue
			}
			// The first pod with a value is used. The newest cannot be found, because the clocks of nodes may differ.
			if known, seen := readings[claim]; !seen || known.why != reason.None {
				readings[claim] = p.readPod(pod,
					sample.HashNamespaced(sample.HashOf(query.Namespace), sample.HashOf(claim)), m)
			}
		}
	}
	return readings, nil
}
