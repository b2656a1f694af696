// Package podresources reads a pod's requests and limits. The server's tables and the kubectl plugin both use it, so
// that they show the same numbers.
//
// Kubernetes counts them in three ways. The request is what the HPA divides usage by. Reserved is what the scheduler
// subtracts from a node's allocatable. The limit in force is the one that the kubelet has applied, which differs from
// the spec during a resize. An amount is in millicores for CPU, and in bytes for memory.
package podresources

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelpers "k8s.io/component-helpers/resource"
)

// maxAmount is far more than any machine has. Amounts are capped at it, so that sums cannot overflow.
const maxAmount = 1 << 52

// Amount returns millicores of CPU, or bytes of memory. It returns zero for a quantity that is not set.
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

// Millicores rounds up. kubectl top does that for a pod's CPU, and the HPA for each container's.
func Millicores(nanocores int64) int64 { return (nanocores + 999_999) / 1_000_000 }

// Container is a container or an init container.
type Container struct {
	*corev1.Container
	// Status is nil until the kubelet has written one.
	Status *corev1.ContainerStatus
	// Lasting is true for a regular container and for a sidecar. It is false for other init containers.
	Lasting bool
}

// Containers yields a pod's containers, then its init containers.
func Containers(pod *corev1.Pod) iter.Seq[Container] {
	return func(yield func(Container) bool) {
		for i := range pod.Spec.Containers {
			c := &pod.Spec.Containers[i]
			if !yield(Container{Container: c, Status: statusOf(c, pod.Status.ContainerStatuses), Lasting: true}) {
				return
			}
		}
		for i := range pod.Spec.InitContainers {
			c := &pod.Spec.InitContainers[i]
			status := statusOf(c, pod.Status.InitContainerStatuses)
			if !yield(Container{Container: c, Status: status, Lasting: IsSidecar(c)}) {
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

// Limit returns the limit in force. It prefers the status, because the spec is ahead of it during a resize.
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
	// Check the spec first. Without a pod-level limit, the status has the sum of the containers' limits.
	wanted := Amount(pod.Spec.Resources.Limits[name], name)
	if wanted > 0 && pod.Status.Resources != nil {
		return Amount(pod.Status.Resources.Limits[name], name)
	}
	return wanted
}

// Request returns what the HPA divides usage by. Like the HPA, it uses the spec even while a resize is pending.
// complete is false if some container has no request. The HPA then computes no utilization.
//
// A pod-level request includes the pod's overhead, as in the HPA of Kubernetes 1.34 to 1.37.
func Request(pod *corev1.Pod, name corev1.ResourceName) (amount int64, complete bool) {
	if resourcehelpers.IsPodLevelRequestsSet(pod) {
		request, isSet := resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{})[name]
		return Amount(request, name), isSet
	}
	complete = true
	for c := range Containers(pod) {
		if !c.Lasting {
			continue
		}
		request, isSet := c.Resources.Requests[name]
		amount = min(amount+Amount(request, name), maxAmount)
		complete = complete && isSet
	}
	return amount, complete
}

// Reserved returns the requests and limits that the scheduler counts for the pod. They include init containers,
// overhead and DRA claims. During a resize, the larger of the old and the new amount counts.
func Reserved(pod *corev1.Pod) (requests, limits corev1.ResourceList) {
	options := resourcehelpers.PodResourcesOptions{
		UseStatusResources:                             true,
		UseDRANodeAllocatableResourceClaimStatus:       true,
		InPlacePodLevelResourcesVerticalScalingEnabled: resourcehelpers.IsPodLevelResourcesSet(pod),
	}
	return resourcehelpers.PodRequests(pod, options), resourcehelpers.PodLimits(pod, options)
}

// LimitInForce returns the pod-level limit if there is one, and otherwise the sum of the containers' limits. It adds
// them up as Reserved does, but uses the limits in the status during a resize.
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
