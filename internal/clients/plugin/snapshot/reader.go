package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"unique"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	autoscalingclient "k8s.io/client-go/kubernetes/typed/autoscaling/v2"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	metricsapi "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"

	"github.com/metricsserver/metrics-server/internal/common/podresources"
	"github.com/metricsserver/metrics-server/internal/common/report"
)

// Query selects pods or nodes. Its zero value selects all.
type Query struct {
	// Namespace and Node apply only to pods.
	Namespace, Node string
	Name, Labels    string
	// Throttling also reads the report on throttling, if the server has it.
	Throttling bool
	// Sizing also reads the report on sizing. The query fails if the server does not have it.
	Sizing bool
}

func (q Query) options(more ...fields.Selector) metav1.ListOptions {
	if q.Name != "" {
		more = append(more, fields.OneTermEqualSelector(metav1.ObjectNameField, q.Name))
	}
	if q.Node != "" {
		more = append(more, fields.OneTermEqualSelector("spec.nodeName", q.Node))
	}
	return metav1.ListOptions{LabelSelector: q.Labels, FieldSelector: fields.AndSelectors(more...).String()}
}

// Reader reads from one cluster. It is not safe for concurrent use.
type Reader struct {
	core        corev1client.CoreV1Interface
	autoscaling autoscalingclient.AutoscalingV2Interface
	// Every metrics server has v1beta1, since the HPA reads no other version.
	metrics  metricsclient.MetricsV1beta1Interface
	progress func(what string, read int)

	// Explanations has the server's text for each reason that it gave: the cause, and what to do.
	Explanations map[string]string
	// ServesThrottling is true if the server offered the report on throttling when it was last asked.
	ServesThrottling bool
	// Warnings names the optional lists that failed.
	Warnings []string
}

// NewReader returns a reader. It calls progress with the number of items read so far.
func NewReader(config *rest.Config, progress func(what string, read int)) (*Reader, error) {
	config = rest.CopyConfig(config)
	// The reader sends one request at a time, so it needs no rate limit.
	config.QPS = -1
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	autoscaling, err := autoscalingclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	metrics, err := metricsclient.NewForConfig(config)
	return &Reader{
		core: core, autoscaling: autoscaling, metrics: metrics, progress: progress, Explanations: map[string]string{},
	}, err
}

// ListError says which list failed.
type ListError struct {
	What string
	// OfMetrics is true if the request was for the metrics server.
	OfMetrics bool
	Err       error
}

func (e *ListError) Error() string { return fmt.Sprintf("cannot list %s: %v", e.What, e.Err) }
func (e *ListError) Unwrap() error { return e.Err }

// pageSize is the same as in kubectl.
const pageSize = 500

// each calls visit for every item of a list. It fetches the next page in the background.
func each[Item, List runtime.Object](
	ctx context.Context, r *Reader, what string,
	list func(context.Context, metav1.ListOptions) (List, error), options metav1.ListOptions, visit func(Item),
) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	pages.PageSize, pages.PageBufferSize = pageSize, 0
	read := 0
	r.progress(what, read)
	return pages.EachListItem(ctx, options, func(object runtime.Object) error {
		visit(object.(Item))
		read++
		if read%pageSize == 0 {
			r.progress(what, read)
		}
		return nil
	})
}

type metricsByPod map[types.NamespacedName]podMetrics

// Pods visits the selected pods that have not finished, with their metrics.
func (r *Reader) Pods(ctx context.Context, query Query, visit func(*Pod)) error {
	metrics, err := r.podMetrics(ctx, query)
	if apierrors.IsBadRequest(err) && query.Node != "" {
		// Other metrics servers cannot select by node.
		everywhere := query
		everywhere.Node = ""
		metrics, err = r.podMetrics(ctx, everywhere)
	}
	if err != nil {
		return &ListError{What: "pod metrics", OfMetrics: true, Err: err}
	}
	return r.pods(ctx, query, metrics, visit)
}

// PodsWithoutMetrics is Pods for a caller that needs only requests and limits.
func (r *Reader) PodsWithoutMetrics(ctx context.Context, query Query, visit func(*Pod)) error {
	return r.pods(ctx, query, nil, visit)
}

func (r *Reader) pods(ctx context.Context, query Query, metrics metricsByPod, visit func(*Pod)) error {
	unfinished := query.options(
		fields.OneTermNotEqualSelector("status.phase", string(corev1.PodSucceeded)),
		fields.OneTermNotEqualSelector("status.phase", string(corev1.PodFailed)))
	err := each(ctx, r, "pods", r.core.Pods(query.Namespace).List, unfinished, func(pod *corev1.Pod) {
		visit(newPod(pod, metrics[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}]))
	})
	if err != nil {
		return &ListError{What: "pods", Err: err}
	}
	return nil
}

func (r *Reader) podMetrics(ctx context.Context, query Query) (metricsByPod, error) {
	var sizing []report.Item
	if query.Sizing {
		// Ask without the label selector. The server does not keep a pod's labels while nothing runs in it, so the
		// selector would miss a pod that is between two crashes.
		unlabelled := query
		unlabelled.Labels = ""
		var err error
		sizing, err = r.report(ctx, "pods", report.Sizing, unlabelled)
		if err != nil {
			return nil, err
		}
	}
	all := metricsByPod{}
	list := r.metrics.PodMetricses(query.Namespace).List
	err := each(ctx, r, "pod metrics", list, query.options(), func(pod *metricsapi.PodMetrics) {
		metrics := podMetrics{sampled: pod.Timestamp.Unix(), containers: make([]containerUsage, 0, len(pod.Containers))}
		for _, c := range pod.Containers {
			if usage, complete := usageOf(c.Usage); complete {
				metrics.containers = append(metrics.containers, containerUsage{intern(c.Name), usage})
			}
		}
		all[types.NamespacedName{Namespace: intern(pod.Namespace), Name: pod.Name}] = metrics
	})
	if err != nil {
		return nil, err
	}
	update := func(item report.Item, change func(*podMetrics)) {
		key := types.NamespacedName{Namespace: item.Namespace, Name: item.Name}
		metrics := all[key]
		change(&metrics)
		all[key] = metrics
	}
	for _, item := range sizing {
		update(item, func(m *podMetrics) { m.sizing = item.Containers })
	}
	absences, _ := r.optionalReport(ctx, "pods", report.Absences, query)
	for _, item := range absences {
		update(item, func(m *podMetrics) { m.reason = intern(item.Reason) })
	}
	if query.Throttling {
		var throttled []report.Item
		throttled, r.ServesThrottling = r.optionalReport(ctx, "pods", report.Throttling, query)
		for _, item := range throttled {
			update(item, func(m *podMetrics) { m.throttling = &item })
		}
	}
	return all, nil
}

// intern returns one shared copy of a name that many pods have, to save memory.
func intern(name string) string { return unique.Make(name).Value() }

func usageOf(list corev1.ResourceList) (_ Usage, complete bool) {
	cpu, hasCPU := list[corev1.ResourceCPU]
	memory, hasMemory := list[corev1.ResourceMemory]
	return Usage{CPU: float64(cpu.ScaledValue(-9)) / 1e6, Memory: float64(memory.Value())}, hasCPU && hasMemory
}

// Nodes returns the selected nodes, with their metrics.
func (r *Reader) Nodes(ctx context.Context, query Query) ([]*Node, error) {
	var nodes []*Node
	byName := map[string]*Node{}
	err := each(ctx, r, "nodes", r.core.Nodes().List, query.options(), func(object *corev1.Node) {
		node := newNode(object)
		nodes = append(nodes, node)
		byName[node.Name] = node
	})
	if err != nil {
		return nil, &ListError{What: "nodes", Err: err}
	}
	list := r.metrics.NodeMetricses().List
	err = each(ctx, r, "node metrics", list, query.options(), func(m *metricsapi.NodeMetrics) {
		if usage, complete := usageOf(m.Usage); complete && byName[m.Name] != nil {
			byName[m.Name].Usage, byName[m.Name].Reason = usage, ""
		}
	})
	if err != nil {
		return nil, &ListError{What: "node metrics", OfMetrics: true, Err: err}
	}
	absences, _ := r.optionalReport(ctx, "nodes", report.Absences, query)
	for _, item := range absences {
		if node := byName[item.Name]; node != nil && node.Reason != "" {
			node.Reason = cmp.Or(item.Reason, NoMetrics)
		}
	}
	return nodes, nil
}

func newNode(object *corev1.Node) *Node {
	allocatable := object.Status.Allocatable
	node := &Node{
		Name: object.Name, Labels: object.Labels, Status: "NotReady", Reason: NoMetrics,
		Cordoned: object.Spec.Unschedulable, MaxPods: allocatable.Pods().Value(),
	}
	for _, r := range Resources() {
		node.Allocatable[r] = podresources.Amount(allocatable[r.name()], r.name())
	}
	for _, condition := range object.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
			node.Status = "Ready"
		}
	}
	if object.Spec.Unschedulable {
		node.Status += ",SchedulingDisabled"
	}
	return node
}
