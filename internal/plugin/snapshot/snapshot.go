// Package snapshot reads pods, nodes and their metrics from a cluster, and joins them.
//
// Pods are handed on one at a time, so that a view which only adds them up never holds them all.
package snapshot

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/metricsserver/metrics-server/internal/report"
)

// Resource indexes the arrays that have one entry for CPU and one for memory.
type Resource int

// Amounts of CPU are in millicores, and those of memory in bytes.
const (
	CPU Resource = iota
	Memory
)

// Resources returns both.
func Resources() [2]Resource { return [...]Resource{CPU, Memory} }

func (r Resource) name() corev1.ResourceName { return corev1.ResourceName(r.String()) }

func (r Resource) String() string { return [...]string{"cpu", "memory"}[r] }

// Usage is what a container or a node uses. Unlike other amounts, CPU has fractions, so that sums are right.
type Usage [2]float64

// NoMetrics is the reason where the server gives none.
const NoMetrics = "no_metrics"

// Throttling is the share of CPU periods that were throttled. The zero value is for what has no CPU
// limit, and for servers that do not measure it.
type Throttling struct {
	// Ratio is nil if there is none, and then Reason may say why.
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

// Container is one that runs, or should.
type Container struct {
	Name string
	Type ContainerType
	// Reason says why there is no Usage. It is empty if there is.
	Reason string
	Usage  Usage
	// Request and Limit are zero for none.
	Request, Limit [2]int64
	Restarts       int32
	// OOMKilled is whether that is how it last ended.
	OOMKilled bool
	// InOOMLoop is whether it has not yet run for long since then.
	InOOMLoop bool
	// Failure is set if it should run and does not, or is in an OOM loop. It is a word such as CrashLoopBackOff.
	Failure    string
	Throttling Throttling
	// Observed is nil unless the query asked for sizing, and the server remembers the container.
	Observed *report.Observed
}

// Owner is the workload that a pod belongs to, or the pod itself.
type Owner struct{ Group, Kind, Name string }

// Pod is one that has not finished.
type Pod struct {
	Namespace, Name string
	// Node is empty until the pod is bound.
	Node  string
	Owner Owner
	// Reason says why there is no Usage. It is empty if there is.
	Reason     string
	Usage      Usage
	Containers []Container
	Resources  [2]PodResource
	// Settled is false for a pod that is starting or terminating, which the HPA leaves out.
	Settled    bool
	Throttling Throttling
}

// PodResource is a pod's requests and limits of CPU or of memory. Each is zero for none.
type PodResource struct {
	// Request is the HPA's. PartialRequest means that a container lacks one.
	Request        int64
	PartialRequest bool
	// HasOwnRequest is whether the pod has a pod-level request.
	HasOwnRequest bool
	// Reserved and ReservedLimit are what the scheduler and kubectl describe node count, once the pod is bound.
	Reserved, ReservedLimit int64
	// Limit is the sum of the limits in force.
	Limit int64
	// Unlimited means that a container may use more than Limit.
	Unlimited bool
	// OwnLimit is the pod-level limit in force.
	OwnLimit int64
}

// Node is a node.
type Node struct {
	Name   string
	Labels map[string]string
	// Status is as in kubectl get nodes.
	Status   string
	Cordoned bool
	// Reason says why there is no Usage. It is empty if there is.
	Reason      string
	Usage       Usage
	Allocatable [2]int64
	MaxPods     int64
}
