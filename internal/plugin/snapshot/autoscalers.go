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
	// dependsOn reports whether the HPA scales on a container's request, or the VPA sets it.
	dependsOn func(container string, resource corev1.ResourceName) bool
}

// Concerns reports whether a change to the request of a workload's container would affect the autoscaler.
func (a Autoscaler) Concerns(workload Owner, container string, r Resource) bool {
	isTarget := a.targetKind == workload.Kind && a.targetName == workload.Name
	// Other controllers, such as Argo Rollouts, name their ReplicaSets as a Deployment does.
	hash, hasPrefix := strings.CutPrefix(workload.Name, a.targetName+"-")
	ownsReplicaSet := workload.Kind == "ReplicaSet" && hasPrefix && !strings.Contains(hash, "-") &&
		a.targetKind != "ReplicaSet" && a.targetKind != "Deployment" && a.targetKind != "StatefulSet"
	return (isTarget || ownsReplicaSet) && a.dependsOn(container, r.name())
}

// Autoscalers returns the HPAs and VPAs by namespace. A list that fails gives a warning.
func (r *Reader) Autoscalers(ctx context.Context, namespace string) map[string][]Autoscaler {
	all := map[string][]Autoscaler{}
	list := r.autoscaling.HorizontalPodAutoscalers(namespace).List
	err := each(ctx, r, "HPAs", list, metav1.ListOptions{}, func(hpa *autoscalingv2.HorizontalPodAutoscaler) {
		all[hpa.Namespace] = append(all[hpa.Namespace], horizontal(hpa))
	})
	if err != nil {
		r.warn("the rows do not say which requests an HPA scales on: %v", err)
	}
	vpas, err := r.listVPAs(ctx, namespace)
	// Most clusters have no such resource.
	if err != nil && !apierrors.IsNotFound(err) {
		r.warn("the rows do not say which requests a VPA manages: %v", err)
	}
	for _, v := range vpas {
		all[v.Metadata.Namespace] = append(all[v.Metadata.Namespace], Autoscaler{
			Kind: "VPA", Name: v.Metadata.Name, targetKind: v.Spec.TargetRef.Kind, targetName: v.Spec.TargetRef.Name,
			dependsOn: v.manages,
		})
	}
	return all
}

func horizontal(hpa *autoscalingv2.HorizontalPodAutoscaler) Autoscaler {
	metrics, target := hpa.Spec.Metrics, hpa.Spec.ScaleTargetRef
	// Only a utilization is a share of the request.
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
	// ControlledResources is nil for both.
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
	// Every user may ask this. Without it, a user with few rights would be warned of VPAs that cannot exist.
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
