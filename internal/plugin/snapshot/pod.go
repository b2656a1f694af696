package snapshot

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/metricsserver/metrics-server/internal/podresources"
	"github.com/metricsserver/metrics-server/internal/report"
)

// podMetrics is all that the metrics server said of one pod. The zero value is for nothing.
type podMetrics struct {
	// sampled is in Unix seconds.
	sampled    int64
	containers []containerUsage
	reason     string
	throttling *report.Item
}

type containerUsage struct {
	name  string
	usage Usage
}

func newPod(object *corev1.Pod, metrics podMetrics) *Pod {
	pod := &Pod{
		Namespace: object.Namespace, Name: object.Name, Node: object.Spec.NodeName, Owner: ownerOf(object),
		Settled:   object.Status.Phase == corev1.PodRunning && object.DeletionTimestamp == nil,
		Resources: resourcesOf(object),
	}
	// The lists are read one after the other, and in between a pod can be replaced by one of its name.
	if started := object.Status.StartTime; started != nil && metrics.sampled < started.Unix() {
		metrics.containers, metrics.throttling = nil, nil
	}
	if metrics.throttling != nil {
		pod.Throttling = throttlingOf(metrics.throttling.Value)
	}
	lacking := cmp.Or(metrics.reason, NoMetrics)
	for c := range podresources.Containers(object) {
		pod.addContainer(c, typeOf(c, object), metrics, lacking)
	}
	for i := range object.Status.EphemeralContainerStatuses {
		status := &object.Status.EphemeralContainerStatuses[i]
		c := podresources.Container{Container: &corev1.Container{Name: status.Name}, Status: status}
		pod.addContainer(c, "ephemeral", metrics, lacking)
	}
	if len(metrics.containers) == 0 && pod.Reason == "" {
		pod.Reason = cmp.Or(whyNothingRuns(object, pod.Containers), lacking)
	}
	return pod
}

func (p *Pod) addContainer(c podresources.Container, itsType string, metrics podMetrics, lacking string) {
	var status corev1.ContainerStatus
	if c.Status != nil {
		status = *c.Status
	}
	added := Container{Name: c.Name, Type: itsType, Restarts: status.RestartCount}
	if ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); ended != nil {
		added.OOMKilled = ended.Reason == "OOMKilled"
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
		p.Usage[CPU], p.Usage[Memory] = p.Usage[CPU]+added.Usage[CPU], p.Usage[Memory]+added.Usage[Memory]
	case status.State.Running != nil:
		// Some servers give a pod without one of its containers. Its sum would be too low.
		added.Reason, p.Reason = lacking, lacking
	case c.Lasting, status.State.Waiting != nil && status.RestartCount > 0:
		added.Reason = stateOf(status.State)
	default:
		return
	}
	p.Containers = append(p.Containers, added)
}

func throttlingOf(value report.Value) Throttling {
	return Throttling{Ratio: value.ThrottledRatio, Reason: value.Reason}
}

func typeOf(c podresources.Container, pod *corev1.Pod) string {
	switch {
	case !c.Lasting:
		return "init"
	case slices.ContainsFunc(pod.Spec.InitContainers, func(init corev1.Container) bool { return init.Name == c.Name }):
		return "sidecar"
	}
	return "container"
}

// stateOf gives the word that kubectl get pods has for a container that does not run.
func stateOf(state corev1.ContainerState) string {
	switch {
	case state.Waiting != nil:
		return cmp.Or(state.Waiting.Reason, "Waiting")
	case state.Terminated != nil:
		return cmp.Or(state.Terminated.Reason, "Terminated")
	}
	return string(corev1.PodPending)
}

// whyNothingRuns prefers a container that has been failing to one that waits for it.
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
			Reserved: podresources.Amount(requests[name], name), Limit: podresources.Amount(limits[name], name),
		}
		for c := range podresources.Containers(pod) {
			if c.Lasting && c.Limit(name) == 0 && resources[r].OwnLimit == 0 {
				resources[r].Unlimited = true
			}
		}
	}
	return resources
}

// ownerOf finds a Deployment by the name that it gives its ReplicaSets, which takes no permission to read them.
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
	return Owner{kind.Group, kind.Kind, controller.Name}
}
