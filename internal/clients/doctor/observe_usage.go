package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

const (
	// maxInspected limits how many HPAs have their pods read. Each needs two or three requests.
	maxInspected, maxPodsOfHPA = 100, 100

	asMetadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

var errNoReport = errors.New("the server gives no reasons")

func (o *observer) observeCoverage(ctx context.Context) {
	if !o.api(mainAPI).answers() {
		return
	}
	note := func(c *coverage, subject check, err error) {
		c.read = err == nil
		if apierrors.IsForbidden(err) {
			o.couldNotCheck(subject, "which "+string(subject)+" have metrics", err)
		} else {
			c.failure = err
		}
	}
	var err error
	o.nodes.Report, err = o.reportOrCompare(ctx, "nodes", "")
	note(&o.nodes, checkNodes, err)
	err = o.inWidestScope(checkPods, "pods", func(namespace string) (err error) {
		o.pods.Report, err = o.reportOrCompare(ctx, "pods", namespace)
		return err
	})
	note(&o.pods, checkPods, err)
}

// report asks the server what a list lacks.
func (o *observer) report(ctx context.Context, resource, namespace, selector string) (reason.Report, error) {
	report, err := fetch[reason.Report](ctx,
		o.list(metricsPath, resource, namespace, selector).Param("fieldSelector", reason.ReportSelector))
	if apierrors.IsBadRequest(err) || err == nil && report.Kind != reason.ReportKind {
		return reason.Report{}, errNoReport
	}
	return report, err
}

// reportOrCompare also finds the gaps of a server that does not report them, such as kubernetes-sigs/metrics-server.
func (o *observer) reportOrCompare(ctx context.Context, resource, namespace string) (reason.Report, error) {
	report, err := o.report(ctx, resource, namespace, "")
	if !errors.Is(err, errNoReport) {
		return report, err
	}
	served, err := names(ctx, o.list(metricsPath, resource, namespace, ""))
	if err != nil || o.afterInstall {
		return reason.Report{Served: len(served)}, err
	}
	objects := o.list("/api/v1", resource, namespace, "")
	if resource == "pods" {
		objects.Param("fieldSelector", "status.phase=Running")
	}
	all, err := names(ctx, objects)
	if err != nil {
		what := fmt.Sprintf("whether all %s have metrics (%d have)", resource, len(served))
		o.couldNotCheck(check(resource), what, err)
		return reason.Report{Served: len(served)}, nil
	}
	total, isServed := len(all), sets.New(served...).Has
	missing := slices.DeleteFunc(all, isServed)
	report.Served = total - len(missing)
	if len(missing) == 0 {
		return report, nil
	}
	gap := reason.Gap{
		Cause: "the installed server gives no reasons; it may be kubernetes-sigs/metrics-server",
		Count: len(missing), Examples: missing,
	}
	// New pods always lack metrics for a while. So a gap in pods is lasting only if no pod in the cluster has metrics.
	if resource == "nodes" || report.Served == 0 && namespace == metav1.NamespaceAll {
		gap.Lasting = gap.Count
	}
	report.Gaps = []reason.Gap{gap}
	return report, nil
}

// names reads a list from kube-apiserver's cache.
func names(ctx context.Context, request *rest.Request) (names []reason.Example, _ error) {
	list, err := fetch[struct {
		Items []struct{ Metadata reason.Example }
	}](ctx, request.Param("resourceVersion", "0").SetHeader("Accept", asMetadata))
	for _, item := range list.Items {
		names = append(names, item.Metadata)
	}
	slices.SortFunc(names, func(a, b reason.Example) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return names, err
}

func (o *observer) observeAutoscalers(ctx context.Context) {
	var list *autoscalingv2.HorizontalPodAutoscalerList
	err := o.inWidestScope(checkAutoscalers, "HPAs", func(namespace string) (err error) {
		list, err = o.Client.AutoscalingV2().HorizontalPodAutoscalers(namespace).List(ctx,
			metav1.ListOptions{ResourceVersion: "0"})
		return err
	})
	if err != nil {
		o.couldNotCheck(checkAutoscalers, "HPAs", err)
		return
	}
	var working []autoscaler
	for i := range list.Items {
		if hpa := (autoscaler{HorizontalPodAutoscaler: &list.Items[i]}); hpa.works() {
			working = append(working, hpa)
		} else {
			o.hpas = append(o.hpas, hpa)
		}
	}
	o.hpas = append(o.hpas, working...)
	var forbidden error
	for i := range min(len(o.hpas), maxInspected) {
		err := o.observeTarget(ctx, &o.hpas[i])
		// Any other error also shows in the HPA's conditions.
		if apierrors.IsForbidden(err) {
			forbidden = err
		}
	}
	if forbidden != nil {
		o.couldNotCheck(checkAutoscalers, "the pods of every HPA", forbidden)
	}
	if more := len(o.hpas) - maxInspected; more > 0 {
		o.couldNotCheck(checkAutoscalers, "the pods of "+count(more, "HPA"),
			fmt.Errorf("the doctor reads the pods of %d HPAs, failing ones first; choose a namespace with -n",
				maxInspected))
	}
}

func (o *observer) observeTarget(ctx context.Context, hpa *autoscaler) error {
	target := hpa.Spec.ScaleTargetRef
	resource, _ := meta.UnsafeGuessKindToResource(
		schema.FromAPIVersionAndKind(cmp.Or(target.APIVersion, "apps/v1"), target.Kind))
	prefix := "/apis/" + resource.GroupVersion().String()
	if resource.Group == "" {
		prefix = "/api/" + resource.Version
	}
	scale, err := fetch[autoscalingv1.Scale](ctx,
		o.list(prefix, resource.Resource, hpa.Namespace, "").Name(target.Name).SubResource("scale"))
	if err != nil || scale.Status.Selector == "" {
		return err
	}
	pods, err := o.Client.CoreV1().Pods(hpa.Namespace).List(ctx,
		metav1.ListOptions{LabelSelector: scale.Status.Selector, Limit: maxPodsOfHPA})
	if err != nil {
		return err
	}
	hpa.pods = slices.DeleteFunc(pods.Items, isTerminatingOrDone)
	if hpa.works() || !o.pods.givesReasons() {
		return nil
	}
	report, err := o.report(ctx, "pods", hpa.Namespace, scale.Status.Selector)
	hpa.gaps = report.Gaps
	return err
}
