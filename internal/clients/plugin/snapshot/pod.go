package snapshot

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/metricsserver/metrics-server/internal/common/podresources"
	"github.com/metricsserver/metrics-server/internal/common/report"
)

// podMetrics is everything that the metrics server said about one pod. It is the zero value if the server said nothing.
type podMetrics struct {
	// sampled is in Unix seconds.
	sampled    int64
	containers []containerUsage
	reason     string
	throttling *report.Item
	sizing     []report.Value
}

type containerUsage struct {
	name  string
	usage Usage
}

func newPod(object *corev1.Pod, metrics podMetrics) *Pod {
	pod := &Pod{
		Namespace: object.Namespace, Name: object.Name, Node: object.Spec.NodeName, Owner: ownerOf(object),
		CountsForHPA: object.Status.Phase == corev1.PodRunning && object.DeletionTimestamp == nil,
		Resources:    resourcesOf(object),
	}
	// Metrics are listed before pods. If the pod was replaced in between, these are the metrics of the earlier pod.
	if started := object.Status.StartTime; started != nil && metrics.sampled < started.Unix() {
		metrics.containers, metrics.throttling = nil, nil
	}
	if metrics.throttling != nil {
		pod.Throttling = throttlingOf(metrics.throttling.Value)
	}
	whyMissing := cmp.Or(metrics.reason, NoMetrics)
	for c := range podresources.Containers(object) {
		pod.addContainer(c, typeOf(c, object), metrics, whyMissing)
	}
	for i := range object.Status.EphemeralContainerStatuses {
		status := &object.Status.EphemeralContainerStatuses[i]
		c := podresources.Container{Container: &corev1.Container{Name: status.Name}, Status: status}
		pod.addContainer(c, Ephemeral, metrics, whyMissing)
	}
	if len(metrics.containers) == 0 && pod.Reason == "" {
		pod.Reason = cmp.Or(whyNothingRuns(object, pod.Containers), whyMissing)
	}
	return pod
}

func (p *Pod) addContainer(
	c podresources.Container, containerType ContainerType, metrics podMetrics, whyMissing string,
) {
	var status corev1.ContainerStatus
	if c.Status != nil {
		status = *c.Status
	}
	added := Container{Name: c.Name, Type: containerType, Restarts: status.RestartCount}
	if ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); ended != nil {
		added.OOMKilled = ended.Reason == oomKilled
		hasRecovered := status.State.Running != nil && time.Since(ended.FinishedAt.Time) >= backOffReset
		added.InOOMLoop = added.OOMKilled && !hasRecovered
	}
	added.Failure = failureOf(status.State, added.InOOMLoop)
	for _, value := range metrics.sizing {
		if value.Name == c.Name {
			added.Observed = value.Observed
		}
	}
	for _, r := range Resources() {
		added.Request[r] = podresources.Amount(c.Resources.Requests[r.name()], r.name())
		added.Limit[r] = c.Limit(r.name())
	}
	if metrics.throttling != nil {
		for _, value := range metrics.throttling.Containers {
			if value.Name == c.Name {
				added.Throttling = throttlingOf(value)
			}
		}
	}
	measured := slices.IndexFunc(metrics.containers, func(u containerUsage) bool { return u.name == c.Name })
	switch {
	case measured >= 0:
		added.Usage = metrics.containers[measured].usage
		p.Usage[CPU] += added.Usage[CPU]
		p.Usage[Memory] += added.Usage[Memory]
	case status.State.Running != nil:
		// Some servers leave a running container out of a pod's metrics. The pod's sum would then be too low.
		added.Reason, p.Reason = whyMissing, whyMissing
	case c.Lasting, status.State.Waiting != nil && status.RestartCount > 0:
		added.Reason = stateOf(status.State)
	default:
		// An init container or an ephemeral container that has finished, or has not started, gets no row.
		return
	}
	p.Containers = append(p.Containers, added)
}

const (
	oomKilled = "OOMKilled"
	// backOffReset is how long a container must run before the kubelet resets its restart back-off.
	backOffReset = 10 * time.Minute
)

func failureOf(state corev1.ContainerState, inOOMLoop bool) string {
	isStarting := state.Waiting != nil &&
		slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, state.Waiting.Reason)
	hasFailed := state.Terminated != nil && state.Terminated.ExitCode != 0
	switch {
	case state.Waiting != nil && !isStarting, hasFailed:
		return stateOf(state)
	case inOOMLoop:
		return oomKilled
	}
	return ""
}

func throttlingOf(value report.Value) Throttling {
	return Throttling{Ratio: value.ThrottledRatio, Reason: value.Reason}
}

func typeOf(c podresources.Container, pod *corev1.Pod) ContainerType {
	switch {
	case !c.Lasting:
		return Init
	case slices.ContainsFunc(pod.Spec.InitContainers, func(init corev1.Container) bool { return init.Name == c.Name }):
		return Sidecar
	}
	return Regular
}

// stateOf returns the STATUS that kubectl get pods shows for a container that does not run.
func stateOf(state corev1.ContainerState) string {
	switch {
	case state.Waiting != nil:
		return cmp.Or(state.Waiting.Reason, "Waiting")
	case state.Terminated != nil:
		return cmp.Or(state.Terminated.Reason, "Terminated")
	}
	return string(corev1.PodPending)
}

// whyNothingRuns returns why a pod is not scheduled, or else the state of the container with the most restarts. The
// other containers may only be waiting for that one.
func whyNothingRuns(pod *corev1.Pod, containers []Container) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return condition.Reason
		}
	}
	if len(containers) == 0 {
		return ""
	}
	return slices.MaxFunc(containers, func(a, b Container) int { return cmp.Compare(a.Restarts, b.Restarts) }).Reason
}

func resourcesOf(pod *corev1.Pod) (resources [2]PodResource) {
	requests, limits := podresources.Reserved(pod)
	for _, r := range Resources() {
		name := r.name()
		request, complete := podresources.Request(pod, name)
		resources[r] = PodResource{
			Request: request, PartialRequest: !complete, OwnLimit: podresources.PodLimit(pod, name),
			Reserved: podresources.Amount(requests[name], name), ReservedLimit: podresources.Amount(limits[name], name),
			Limit: podresources.LimitInForce(pod, name),
		}
		if pod.Spec.Resources != nil {
			_, resources[r].HasOwnRequest = pod.Spec.Resources.Requests[name]
		}
		for c := range podresources.Containers(pod) {
			if c.Lasting && c.Limit(name) == 0 && resources[r].OwnLimit == 0 {
				resources[r].Unlimited = true
			}
		}
	}
	return resources
}

// ownerOf returns the workload of a pod. It recognizes a Deployment by the name of the ReplicaSet, and a CronJob by the
// name of the Job. So the user needs no permission to read ReplicaSets or Jobs.
func ownerOf(pod *corev1.Pod) Owner {
	controller := metav1.GetControllerOfNoCopy(pod)
	if _, isStatic := pod.Annotations[corev1.MirrorPodAnnotationKey]; controller == nil || isStatic {
		return Owner{Kind: "Pod", Name: pod.Name}
	}
	kind := schema.FromAPIVersionAndKind(controller.APIVersion, controller.Kind)
	if kind.Group == appsv1.GroupName && kind.Kind == "ReplicaSet" {
		hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		if name, found := strings.CutSuffix(controller.Name, "-"+hash); found {
			return Owner{kind.Group, "Deployment", name}
		}
	}
	if kind.Group == batchv1.GroupName && kind.Kind == "Job" {
		if name, found := cronJobOf(controller.Name, pod.CreationTimestamp.Time); found {
			return Owner{kind.Group, "CronJob", name}
		}
	}
	return Owner{kind.Group, kind.Kind, controller.Name}
}

// cronJobOf returns the CronJob that created a Job such as nightly-29453760. The number is the scheduled time, in
// minutes since 1970. It must be near the pod's creation. Otherwise it is some other number, such as a date.
func cronJobOf(job string, created time.Time) (name string, found bool) {
	const near = 60 * 24 * time.Hour
	dash := strings.LastIndex(job, "-")
	minutes, err := strconv.ParseInt(job[dash+1:], 10, 32)
	if dash < 0 || err != nil {
		return "", false
	}
	return job[:dash], created.Sub(time.Unix(60*minutes, 0)).Abs() < near
}
