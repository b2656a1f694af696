package inventory

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelpers "k8s.io/component-helpers/resource"
)

// Amount is millicores of CPU, or bytes of memory, unless it is one of the constants.
type Amount int64

const (
	// NoAmount is for a pod in which no container has one above zero.
	NoAmount Amount = 0
	// PartialAmount is for a pod in which some containers have one, and others do not.
	PartialAmount Amount = -1
)

// Amounts has one for each resource.
type Amounts struct{ CPU, Memory Amount }

// Resources is what usage is compared with. A node's Requests are its allocatable resources.
type Resources struct{ Requests, Limits Amounts }

func resourcesOf(pod *corev1.Pod) Resources {
	return Resources{
		Requests: Amounts{requestOf(pod, corev1.ResourceCPU), requestOf(pod, corev1.ResourceMemory)},
		Limits:   Amounts{limitOf(pod, corev1.ResourceCPU), limitOf(pod, corev1.ResourceMemory)},
	}
}

// requestOf is the HPA's, which goes by the spec even while a resize is pending.
func requestOf(pod *corev1.Pod, name corev1.ResourceName) Amount {
	if resourcehelpers.IsPodLevelRequestsSet(pod) {
		return amountOf(resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{})[name], name)
	}
	var total sum
	for c := range lastingContainers(pod) {
		request, isSet := c.Resources.Requests[name]
		total.add(amountOf(request, name), isSet)
	}
	return total.result()
}

// limitOf is the one in force, which during a resize is that of a container's status.
func limitOf(pod *corev1.Pod, name corev1.ResourceName) Amount {
	var total sum
	for c, statuses := range lastingContainers(pod) {
		limit := c.Resources.Limits[name]
		for i := range statuses {
			if status := &statuses[i]; status.Name == c.Name && status.Resources != nil {
				limit = status.Resources.Limits[name]
			}
		}
		total.add(amountOf(limit, name), !limit.IsZero())
	}
	ofContainers := total.result()
	if pod.Spec.Resources != nil {
		if ofPod := amountOf(pod.Spec.Resources.Limits[name], name); ofPod > 0 && (ofContainers <= 0 || ofPod < ofContainers) {
			return ofPod
		}
	}
	return ofContainers
}

// lastingContainers yields regular containers and native sidecars, each with the list that has its status.
func lastingContainers(pod *corev1.Pod) iter.Seq2[*corev1.Container, []corev1.ContainerStatus] {
	return func(yield func(*corev1.Container, []corev1.ContainerStatus) bool) {
		for i := range pod.Spec.Containers {
			if !yield(&pod.Spec.Containers[i], pod.Status.ContainerStatuses) {
				return
			}
		}
		for i := range pod.Spec.InitContainers {
			if c := &pod.Spec.InitContainers[i]; isSidecar(c) && !yield(c, pod.Status.InitContainerStatuses) {
				return
			}
		}
	}
}

func isSidecar(init *corev1.Container) bool {
	return init.RestartPolicy != nil && *init.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// maxAmount is far beyond any machine, and keeps sums from overflowing.
const maxAmount = 1 << 52

func amountOf(quantity resource.Quantity, name corev1.ResourceName) Amount {
	switch {
	case quantity.Sign() <= 0:
		return NoAmount
	case quantity.AsApproximateFloat64() >= maxAmount:
		return maxAmount
	case name == corev1.ResourceCPU:
		return Amount(min(quantity.MilliValue(), maxAmount))
	}
	return Amount(quantity.Value())
}

type sum struct {
	total    Amount
	lacksOne bool
}

func (s *sum) add(amount Amount, isSet bool) {
	s.total, s.lacksOne = min(s.total+amount, maxAmount), s.lacksOne || !isSet
}

func (s *sum) result() Amount {
	if s.lacksOne && s.total > 0 {
		return PartialAmount
	}
	return s.total
}
