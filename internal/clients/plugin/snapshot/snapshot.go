// Package snapshot reads pods, nodes and their metrics from a cluster, and joins them.
//
// A [Pod] or a [Node] is the Kubernetes object together with its usage. If it has no usage, it has a reason: a code
// from the server such as kubelet_timeout, or a state such as CrashLoopBackOff. The owner of a pod is its workload,
// such as a Deployment. The limit in force is the one that the kubelet has applied. During a resize, it differs from
// the limit in the spec.
//
// The [Reader] passes pods to a callback one at a time, so a view that only adds them up never holds them all.
package snapshot

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/metricsserver/metrics-server/internal/common/report"
)

// Resource indexes the arrays that have one entry for CPU and one for memory.
type Resource int

// Amounts of CPU are in millicores, and those of memory in bytes.
const (
	CPU Resource = iota
	Memory
)

// Resources returns CPU and Memory.
func Resources() [2]Resource { return [...]Resource{CPU, Memory} }

func (r Resource) name() corev1.ResourceName { return corev1.ResourceName(r.String()) }

func (r Resource) String() string { return [...]string{"cpu", "memory"}[r] }

// Usage is what a container or a node uses. CPU keeps its fractions of a millicore, so that rounding errors do not add
// up.
type Usage [2]float64

// NoMetrics is the reason for missing metrics when the server does not give one.
const NoMetrics = "no_metrics"

// Throttling is the share of CPU periods that were throttled. It is the zero value if there is no CPU limit, or if the
// server does not measure throttling.
type Throttling struct {
	// Ratio is nil if it is not known. Reason may then say why.
	Ratio  *float64
	Reason string
}

// ContainerType says which list of the pod's spec a container is in.
type ContainerType string

// A sidecar is an init container that runs for as long as its pod.
const (
	Regular   ContainerType = "container"
	Sidecar   ContainerType = "sidecar"
	Init      ContainerType = "init"
	Ephemeral ContainerType = "ephemeral"
)

// Container is a container that runs, or that should run.
type Container struct {
	Name string
	Type ContainerType
	// Reason says why Usage is missing. It is empty if Usage is valid.
	Reason string
	Usage  Usage
	// Request and Limit are zero if they are not set.
	Request, Limit [2]int64
	Restarts       int32
	// OOMKilled is true if the container's last run ended in an OOM kill.
	OOMKilled bool
	// InOOMLoop is true from an OOM kill until the container has run for 10 minutes.
	InOOMLoop bool
	// Failure is a word such as CrashLoopBackOff. It is set if the container should run and does not, or if it is in an
	// OOM loop.
	Failure    string
	Throttling Throttling
	// Observed is nil unless the query asked for sizing, and the server remembers the container.
	Observed *report.Observed
}

// Owner is the workload that a pod belongs to, or the pod itself.
type Owner struct{ Group, Kind, Name string }

// Pod is a pod that has not finished.
type Pod struct {
	Namespace, Name string
	// Node is empty until the pod is bound.
	Node  string
	Owner Owner
	// Reason says why Usage is missing. It is empty if Usage is valid.
	Reason     string
	Usage      Usage
	Containers []Container
	Resources  [2]PodResource
	// CountsForHPA is false for a pod that is starting or terminating.
	CountsForHPA bool
	Throttling   Throttling
}

// PodResource has a pod's requests and limits of CPU or of memory. An amount is zero if it is not set.
type PodResource struct {
	// Request is what the HPA divides usage by. PartialRequest is true if some container has no request.
	Request        int64
	PartialRequest bool
	// HasOwnRequest is whether the pod has a pod-level request.
	HasOwnRequest bool
	// Reserved and ReservedLimit are what the scheduler and kubectl describe node count, once the pod is bound.
	Reserved, ReservedLimit int64
	// Limit is the sum of the limits in force.
	Limit int64
	// Unlimited is true if some container has no limit, so that the pod may use more than Limit.
	Unlimited bool
	// OwnLimit is the pod-level limit in force.
	OwnLimit int64
}

// Node is a node with its usage.
type Node struct {
	Name   string
	Labels map[string]string
	// Status is as in kubectl get nodes.
	Status   string
	Cordoned bool
	// Reason says why Usage is missing. It is empty if Usage is valid.
	Reason      string
	Usage       Usage
	Allocatable [2]int64
	MaxPods     int64
}
