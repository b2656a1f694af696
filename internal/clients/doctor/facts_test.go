package doctor

import (
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

// healthy is an install from the manifests, with values for two nodes and five pods.
func healthy() *facts {
	name := types.NamespacedName{Namespace: "kube-system", Name: "metrics-server"}
	meta := metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}
	selector := map[string]string{"k8s-app": name.Name}
	pod := podOf(name.Name, "ms-1")
	pod.Namespace, pod.Labels["k8s-app"] = name.Namespace, name.Name
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	pod.Spec = corev1.PodSpec{
		ServiceAccountName: name.Name, NodeName: "a",
		Containers: []corev1.Container{{
			Name: name.Name, Image: "example/ms:1",
			Ports: []corev1.ContainerPort{{Name: "https", ContainerPort: 10250}},
			Args:  []string{"--kubelet-service-account=metrics-server-kubelet", "--tls-secret=metrics-server-tls"},
		}},
	}
	f := &facts{
		now:   time.Now(),
		nodes: coverage{read: true, Report: reason.Report{Kind: reason.ReportKind, Served: 2}},
		pods:  coverage{read: true, Report: reason.Report{Kind: reason.ReportKind, Served: 5}},
		server: server{
			NamespacedName: name, pods: []corev1.Pod{pod}, podsListed: true, permissionsChecked: true,
			service: &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
				Selector: selector, Ports: []corev1.ServicePort{{TargetPort: intstr.FromString("https")}},
			}},
			deployment: &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
				Selector: &metav1.LabelSelector{MatchLabels: selector},
				Template: corev1.PodTemplateSpec{Spec: pod.Spec},
			}},
		},
	}
	f.register("v1beta1", metricsGroup, name)
	f.register("v1", metricsGroup, name)
	return f
}

func podOf(deployment, name string) corev1.Pod {
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID(name), Labels: map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: "abc"},
			OwnerReferences: []metav1.OwnerReference{
				{Kind: "ReplicaSet", Name: deployment + "-abc", Controller: new(true)},
			},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}},
	}
}

func (f *facts) register(version, group string, service types.NamespacedName) *api {
	a := api{name: version + "." + group, group: group}
	a.object.Metadata.Name, a.object.Spec.Group, a.object.Spec.Version = a.name, group, version
	a.object.Spec.Service = service
	f.apis = append(f.apis, a)
	return &f.apis[len(f.apis)-1]
}

func (f *facts) ownContainer() *corev1.Container {
	return &f.server.deployment.Spec.Template.Spec.Containers[0]
}

func (f *facts) addFlags(more ...string) {
	f.ownContainer().Args = append(f.ownContainer().Args, more...)
}

// byHelm makes the install revision 7 of the release ms in the namespace ops.
func (f *facts) byHelm() {
	marks := map[string]string{"meta.helm.sh/release-name": "ms", "meta.helm.sh/release-namespace": "ops"}
	f.server.deployment.Annotations, f.apis[0].object.Metadata.Annotations, f.helmRevision = marks, marks, 7
}

// runUpstream makes the server kubernetes-sigs/metrics-server.
func (f *facts) runUpstream() {
	f.apis, f.ownContainer().Args, f.nodes.Kind, f.pods.Kind = f.apis[:1], nil, "", ""
}

// addNode adds a Node with the address 192.0.2.1.
func (f *facts) addNode(name string) *corev1.Node {
	if f.nodeObjects == nil {
		f.nodeObjects = map[string]*corev1.Node{}
	}
	f.nodeObjects[name] = &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Address: "192.0.2.1"}}},
	}
	return f.nodeObjects[name]
}

// takeDown fails every API.
func (f *facts) takeDown(why, message string) {
	f.nodes, f.pods = coverage{}, coverage{}
	for i := range f.apis {
		f.apis[i].failure = errors.New(message)
		if why != "" {
			f.apis[i].object.Status.Conditions = []metav1.Condition{{Type: "Available", Reason: why, Message: message}}
		}
	}
}

// stopPod leaves the Service with no ready pod.
func (f *facts) stopPod(state corev1.ContainerState) {
	f.takeDown("MissingEndpoints", "no endpoints")
	f.server.noEndpoints = true
	f.server.pods[0].Status = corev1.PodStatus{
		ContainerStatuses: []corev1.ContainerStatus{{Name: "metrics-server", State: state}},
	}
}

// failNodes removes the metrics of some nodes, and of one pod on each.
func (f *facts) failNodes(why reason.Reason, nodes ...string) {
	gap := reason.Gap{Reason: why.String(), Advice: why.Advice(), Count: len(nodes), Lasting: len(nodes)}
	pods := gap
	for _, node := range nodes {
		gap.Examples = append(gap.Examples, reason.Example{Name: node})
		pods.Examples = append(pods.Examples, reason.Example{Namespace: "shop", Name: "on-" + node, Node: node})
	}
	f.nodes.Served, f.nodes.Gaps, f.pods.Gaps = f.nodes.Served-len(nodes), []reason.Gap{gap}, []reason.Gap{pods}
}

func (f *facts) deny(resources ...string) {
	f.server.denied = slices.DeleteFunc(f.neededPermissions(),
		func(p permission) bool { return !slices.Contains(resources, p.resource) })
}

// addHPA adds an HPA on CPU utilization. why is the reason for which it does not scale, or empty if it works.
func (f *facts) addHPA(name, target, why string, pods ...corev1.Pod) *autoscaler {
	hpa := &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
	hpa.Spec.ScaleTargetRef = autoscalingv2.CrossVersionObjectReference{Kind: "Deployment", Name: target}
	hpa.Spec.Metrics = []autoscalingv2.MetricSpec{{
		Type: autoscalingv2.ResourceMetricSourceType,
		Resource: &autoscalingv2.ResourceMetricSource{
			Name: corev1.ResourceCPU, Target: autoscalingv2.MetricTarget{AverageUtilization: new(int32(50))},
		},
	}}
	hpa.Status.Conditions = []autoscalingv2.HorizontalPodAutoscalerCondition{
		{Type: autoscalingv2.ScalingActive, Status: corev1.ConditionFalse, Reason: why},
	}
	if why == "" {
		hpa.Status.Conditions[0].Status = corev1.ConditionTrue
	}
	f.hpas = append(f.hpas, autoscaler{HorizontalPodAutoscaler: hpa, pods: pods})
	return &f.hpas[len(f.hpas)-1]
}
