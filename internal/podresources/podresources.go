// Package podresources reads a pod's requests and limits as the HPA, the scheduler and the
// kubelet each do. The server's Tables and the kubectl plugin share it, so that they agree.
package podresources

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelpers "k8s.io/component-helpers/resource"
)

// maxAmount is far beyond any machine, and keeps sums from overflowing.
const maxAmount = 1 << 52

// Amount returns millicores of CPU, or bytes of memory. It is zero for none.
func Amount(quantity resource.Quantity, name corev1.ResourceName) int64 {
	switch {
	case quantity.Sign() <= 0:
		return 0
	case quantity.AsApproximateFloat64() >= maxAmount:
		return maxAmount
	case name == corev1.ResourceCPU:
		return min(quantity.MilliValue(), maxAmount)
	}
	return quantity.Value()
}

// Millicores rounds up, as kubectl top does a pod's CPU and the HPA each container's.
func Millicores(nanocores int64) int64 { return (nanocores + 999_999) / 1_000_000 }

// Container is a container or an init container.
type Container struct {
	*corev1.Container
	// Status is nil until the kubelet has written one.
	Status *corev1.ContainerStatus
	// Lasting is false for an init container that is not a sidecar.
	Lasting bool
}

// Containers yields a pod's containers, then its init containers.
func Containers(pod *corev1.Pod) iter.Seq[Container] {
	return func(yield func(Container) bool) {
		for i := range pod.Spec.Containers {
			c := &pod.Spec.Containers[i]
			if !yield(Container{c, statusOf(c, pod.Status.ContainerStatuses), true}) {
				return
			}
		}
		for i := range pod.Spec.InitContainers {
			c := &pod.Spec.InitContainers[i]
			if !yield(Container{c, statusOf(c, pod.Status.InitContainerStatuses), IsSidecar(c)}) {
				return
			}
		}
	}
}

func statusOf(c *corev1.Container, statuses []corev1.ContainerStatus) *corev1.ContainerStatus {
	if i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == c.Name }); i >= 0 {
		return &statuses[i]
	}
	return nil
}

// IsSidecar reports whether an init container runs for as long as its pod.
func IsSidecar(init *corev1.Container) bool {
	return init.RestartPolicy != nil && *init.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// Limit returns the limit in force, which during a resize is that of the status.
func (c Container) Limit(name corev1.ResourceName) int64 {
	if c.Status != nil && c.Status.Resources != nil {
		return Amount(c.Status.Resources.Limits[name], name)
	}
	return Amount(c.Resources.Limits[name], name)
}

// PodLimit returns the pod-level limit in force.
func PodLimit(pod *corev1.Pod, name corev1.ResourceName) int64 {
	if pod.Spec.Resources == nil {
		return 0
	}
	// Where the spec has none, the status has the sum of the containers' limits.
	wanted := Amount(pod.Spec.Resources.Limits[name], name)
	if wanted > 0 && pod.Status.Resources != nil {
		return Amount(pod.Status.Resources.Limits[name], name)
	}
	return wanted
}

// Request returns what the HPA divides usage by. It goes by the spec even while a resize is pending.
// If a container has no request, the sum is not complete, and the HPA gives no utilization.
//
// A pod-level request includes the pod's overhead, as in the HPA of Kubernetes 1.34 to 1.37.
func Request(pod *corev1.Pod, name corev1.ResourceName) (amount int64, complete bool) {
	if resourcehelpers.IsPodLevelRequestsSet(pod) {
		request, isSet := resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{})[name]
		return Amount(request, name), isSet
	}
	complete = true
	for c := range Containers(pod) {
		if request, isSet := c.Resources.Requests[name]; c.Lasting {
			amount, complete = min(amount+Amount(request, name), maxAmount), complete && isSet
		}
	}
	return amount, complete
}

// Reserved returns the requests and limits that the scheduler holds against the pod's node: with init
// containers, overhead and DRA claims, and during a resize the larger of the old and the new.
func Reserved(pod *corev1.Pod) (requests, limits corev1.ResourceList) {
	options := resourcehelpers.PodResourcesOptions{
		UseStatusResources:                             true,
		UseDRANodeAllocatableResourceClaimStatus:       true,
		InPlacePodLevelResourcesVerticalScalingEnabled: resourcehelpers.IsPodLevelResourcesSet(pod),
	}
	return resourcehelpers.PodRequests(pod, options), resourcehelpers.PodLimits(pod, options)
}

// LimitInForce returns the pod's own limit, or else the sum of its containers' as Reserved adds them up. During a
// resize it goes by the status.
func LimitInForce(pod *corev1.Pod, name corev1.ResourceName) int64 {
	if own := PodLimit(pod, name); own > 0 {
		return own + Amount(pod.Spec.Overhead[name], name)
	}
	resized := *pod
	resized.Spec.Containers = slices.Clone(pod.Spec.Containers)
	resized.Spec.InitContainers = slices.Clone(pod.Spec.InitContainers)
	for c := range Containers(&resized) {
		if c.Status != nil && c.Status.Resources != nil {
			c.Resources.Limits = c.Status.Resources.Limits
		}
	}
	limits := resourcehelpers.PodLimits(&resized, resourcehelpers.PodResourcesOptions{})
	return Amount(limits[name], name)
}
