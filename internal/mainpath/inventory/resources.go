package inventory

import (
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/metricsserver/metrics-server/internal/common/podresources"
)

// Amount is millicores of CPU, or bytes of memory, unless it is one of the constants.
type Amount int64

const (
	// NoAmount is for a request or a limit that is not set, or is zero.
	NoAmount Amount = 0
	// PartialAmount is for a pod in which some containers have a request, and others do not.
	PartialAmount Amount = -1
)

// Amounts has an amount of CPU and one of memory.
type Amounts struct{ CPU, Memory Amount }

// Resources holds the requests and limits that usage is compared with. It can be compared with ==, so pods with the
// same resources share one copy.
type Resources struct {
	// Requests are the pod's requests, added up as the HPA does. For a node, they are its allocatable resources.
	Requests Amounts
	// PodLimits are the limits on the pod as a whole, from spec.resources.
	PodLimits Amounts
	limited   unique.Handle[limitedContainer]
}

// limitedContainer is a container with limits. These form a linked list, because a slice cannot be compared with ==.
type limitedContainer struct {
	name   Name
	limits Amounts
	next   unique.Handle[limitedContainer]
}

// LimitsOf returns the limits in force on a container.
func (r Resources) LimitsOf(container Name) Amounts {
	for link := r.limited; link != (unique.Handle[limitedContainer]{}); link = link.Value().next {
		if c := link.Value(); c.name == container {
			return c.limits
		}
	}
	return Amounts{}
}

func resourcesOf(pod *corev1.Pod) Resources {
	const cpu, memory = corev1.ResourceCPU, corev1.ResourceMemory
	r := Resources{
		Requests:  Amounts{requestOf(pod, cpu), requestOf(pod, memory)},
		PodLimits: Amounts{Amount(podresources.PodLimit(pod, cpu)), Amount(podresources.PodLimit(pod, memory))},
	}
	for c := range podresources.Containers(pod) {
		limits := Amounts{CPU: Amount(c.Limit(cpu)), Memory: Amount(c.Limit(memory))}
		if limits != (Amounts{}) {
			r.limited = unique.Make(limitedContainer{unique.Make(c.Name), limits, r.limited})
		}
	}
	return r
}

func requestOf(pod *corev1.Pod, name corev1.ResourceName) Amount {
	amount, complete := podresources.Request(pod, name)
	if amount > 0 && !complete {
		return PartialAmount
	}
	return Amount(amount)
}

func amountOf(quantity resource.Quantity, name corev1.ResourceName) Amount {
	return Amount(podresources.Amount(quantity, name))
}
