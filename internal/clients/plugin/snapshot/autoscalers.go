package snapshot

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Autoscaler is an HPA or a VPA.
type Autoscaler struct {
	// Kind is HPA or VPA.
	Kind, Name             string
	targetKind, targetName string
	// dependsOn reports whether the HPA scales on a container's request, or whether the VPA sets that request.
	dependsOn func(container string, resource corev1.ResourceName) bool
}

// Concerns reports whether a change to the request of a workload's container would affect the autoscaler.
func (a Autoscaler) Concerns(workload Owner, container string, r Resource) bool {
	isTarget := a.targetKind == workload.Kind && a.targetName == workload.Name
	// Other controllers, such as Argo Rollouts, also name their ReplicaSets NAME-HASH. For their pods, the workload is
	// that ReplicaSet, while the autoscaler names the controller.
	hash, hasPrefix := strings.CutPrefix(workload.Name, a.targetName+"-")
	ownsReplicaSet := workload.Kind == "ReplicaSet" && hasPrefix && !strings.Contains(hash, "-") &&
		a.targetKind != "ReplicaSet" && a.targetKind != "Deployment" && a.targetKind != "StatefulSet"
	return (isTarget || ownsReplicaSet) && a.dependsOn(container, r.name())
}

// Autoscalers returns the HPAs and VPAs by namespace. If a list fails, it adds a warning and continues.
func (r *Reader) Autoscalers(ctx context.Context, namespace string) map[string][]Autoscaler {
	all := map[string][]Autoscaler{}
	list := r.autoscaling.HorizontalPodAutoscalers(namespace).List
	err := each(ctx, r, "HPAs", list, metav1.ListOptions{}, func(hpa *autoscalingv2.HorizontalPodAutoscaler) {
		all[hpa.Namespace] = append(all[hpa.Namespace], fromHPA(hpa))
	})
	if err != nil {
		r.warn("cannot list HPAs, so the table does not show which requests an HPA scales on: %v", err)
	}
	vpas, err := r.listVPAs(ctx, namespace)
	// NotFound only means that the VPA is not installed.
	if err != nil && !apierrors.IsNotFound(err) {
		r.warn("cannot list VPAs, so the table does not show which requests a VPA manages: %v", err)
	}
	for _, v := range vpas {
		all[v.Metadata.Namespace] = append(all[v.Metadata.Namespace], Autoscaler{
			Kind: "VPA", Name: v.Metadata.Name, targetKind: v.Spec.TargetRef.Kind, targetName: v.Spec.TargetRef.Name,
			dependsOn: v.manages,
		})
	}
	return all
}

func fromHPA(hpa *autoscalingv2.HorizontalPodAutoscaler) Autoscaler {
	metrics, target := hpa.Spec.Metrics, hpa.Spec.ScaleTargetRef
	// Only a target of type Utilization depends on the request.
	scalesOn := func(container string, resource corev1.ResourceName) bool {
		return slices.ContainsFunc(metrics, func(m autoscalingv2.MetricSpec) bool {
			if of := m.ContainerResource; of != nil {
				return of.Container == container && of.Name == resource && of.Target.AverageUtilization != nil
			}
			return m.Resource != nil && m.Resource.Name == resource && m.Resource.Target.AverageUtilization != nil
		})
	}
	return Autoscaler{
		Kind: "HPA", Name: hpa.Name, targetKind: target.Kind, targetName: target.Name, dependsOn: scalesOn,
	}
}

// vpa has the few fields of a VerticalPodAutoscaler that are needed.
type vpa struct {
	Metadata struct{ Namespace, Name string }
	Spec     struct {
		TargetRef      autoscalingv1.CrossVersionObjectReference
		UpdatePolicy   struct{ UpdateMode string }
		ResourcePolicy struct{ ContainerPolicies []containerPolicy }
	}
}

type containerPolicy struct {
	ContainerName, Mode string
	// If ControlledResources is nil, the VPA controls both CPU and memory.
	ControlledResources []corev1.ResourceName
}

func (v vpa) manages(container string, resource corev1.ResourceName) bool {
	var policy containerPolicy
	for _, p := range v.Spec.ResourcePolicy.ContainerPolicies {
		if p.ContainerName == container || p.ContainerName == "*" && policy.ContainerName == "" {
			policy = p
		}
	}
	return v.Spec.UpdatePolicy.UpdateMode != "Off" && policy.Mode != "Off" &&
		(policy.ControlledResources == nil || slices.Contains(policy.ControlledResources, resource))
}

func (r *Reader) listVPAs(ctx context.Context, namespace string) ([]vpa, error) {
	const groupVersion = "/apis/autoscaling.k8s.io/v1"
	// First ask discovery, which every user may read. On a cluster without the VPA, the list would give a user with few
	// permissions Forbidden in place of NotFound, and so a needless warning.
	if err := r.autoscaling.RESTClient().Get().AbsPath(groupVersion).Do(ctx).Error(); err != nil {
		return nil, err
	}
	result := r.autoscaling.RESTClient().Get().AbsPath(groupVersion).
		NamespaceIfScoped(namespace, namespace != "").Resource("verticalpodautoscalers").
		SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	var list struct{ Items []vpa }
	body, _ := result.Raw()
	err := json.Unmarshal(body, &list)
	return list.Items, err
}
