package doctor

import (
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/metricsserver/metrics-server/internal/common/podresources"
)

// autoscalers gives one finding for the HPAs that share a summary, with the cause and the fix of the first.
func (f *facts) autoscalers() (all []finding) {
	working := 0
	for _, hpa := range f.hpas {
		found := f.whyNotScaling(hpa)
		found.Check = checkAutoscalers
		if found.Summary == "" {
			working++
		} else {
			all = addTo(all, found, hpa.String())
		}
	}
	if working > 0 {
		all = append(all,
			passed(checkAutoscalers, fmt.Sprintf("No lack of metrics in %d of %s", working, count(len(f.hpas), "HPA"))))
	}
	return all
}

// whyNotScaling returns the first cause that applies, or the zero finding. It checks the selector before the pods,
// because a pod with a problem may belong to another workload.
func (f *facts) whyNotScaling(hpa autoscaler) finding {
	for _, rule := range []func(autoscaler) finding{
		f.sharedPods, f.foreignPods, f.missingProvider, f.missingRequest, f.withheldPods, f.controllersReason,
	} {
		if found := rule(hpa); found.Summary != "" {
			return found
		}
	}
	return finding{}
}

func (f *facts) sharedPods(hpa autoscaler) finding {
	found := finding{
		Status: fault, Summary: "HPAs select the same pods, so none of them scales",
		remedy: remedy{Fix: "decide which HPA to keep. If they have the same target, merge their metrics into " +
			"one HPA. If they have different targets, give those selectors that do not overlap"},
	}
	target := hpa.Spec.ScaleTargetRef
	for _, other := range f.hpas {
		if other.Namespace != hpa.Namespace || other.Name == hpa.Name {
			continue
		}
		if t := other.Spec.ScaleTargetRef; t.Kind == target.Kind && t.Name == target.Name {
			found.Cause = fmt.Sprintf("%s and %s both scale the %s %s", hpa.Name, other.Name, t.Kind, t.Name)
			return found
		}
		for i := range other.pods {
			name := other.pods[i].Name
			if slices.ContainsFunc(hpa.pods, func(pod corev1.Pod) bool { return pod.Name == name }) {
				found.Cause = fmt.Sprintf("the targets of %s and %s both select the pod %s", hpa.Name, other.Name, name)
				return found
			}
		}
	}
	if active := hpa.condition(autoscalingv2.ScalingActive); active.Reason == "AmbiguousSelector" {
		found.Cause = active.Message
		return found
	}
	return finding{}
}

// foreignPods checks only Deployments and StatefulSets, because their pods show which workload owns them.
func (f *facts) foreignPods(hpa autoscaler) finding {
	target := hpa.Spec.ScaleTargetRef
	if target.Kind != "Deployment" && target.Kind != "StatefulSet" {
		return finding{}
	}
	for i := range hpa.pods {
		kind, name := workloadOf(&hpa.pods[i])
		if kind == target.Kind && name == target.Name {
			continue
		}
		found := finding{
			Status: fault, Summary: "HPAs count the pods of another workload",
			Cause: fmt.Sprintf("an HPA counts every pod that its target selects, and the %s %s also selects the %s %s",
				target.Kind, target.Name, kind, name),
			remedy: remedy{Fix: "decide whether to remove the shared labels from those pods, or to recreate the " +
				"target with a narrower selector. A selector cannot be changed in place"},
		}
		if hpa.works() {
			found.Status = warning
		}
		return found
	}
	return finding{}
}

func (f *facts) missingProvider(hpa autoscaler) finding {
	for _, metric := range hpa.Spec.Metrics {
		group, fix := metricsGroup, "install metrics-server"
		switch metric.Type {
		case autoscalingv2.PodsMetricSourceType, autoscalingv2.ObjectMetricSourceType:
			group, fix = customGroup, "decide on an adapter that has the metric; metrics-server has network, pressure "+
				"and volume metrics, with the component custom-metrics or the chart's customMetrics.enabled"
		case autoscalingv2.ExternalMetricSourceType:
			group, fix = externalGroup, "decide on an adapter that has the metric, such as KEDA; metrics-server has "+
				"metrics of nodes, with the component external-metrics or the chart's externalMetrics.enabled"
		default:
		}
		if !slices.ContainsFunc(f.apis, func(a api) bool { return a.group == group && a.answers() }) {
			return finding{
				Status: fault, Summary: "HPAs have no provider of " + group,
				Cause:  "no APIService of that group answers",
				remedy: remedy{Fix: fix}, symptom: noProvider(group),
			}
		}
	}
	return finding{}
}

func (f *facts) missingRequest(hpa autoscaler) finding {
	for i := 0; i < len(hpa.pods) && !hpa.works(); i++ {
		if container, name := lacksRequest(hpa, &hpa.pods[i]); container != "" {
			target := hpa.Spec.ScaleTargetRef
			return finding{
				Status: fault, Summary: "HPAs lack a container's request",
				Cause: fmt.Sprintf(
					"utilization is a share of requests, and the container %s of the pod %s requests no %s",
					container, hpa.pods[i].Name, name),
				remedy: remedy{Fix: fmt.Sprintf("decide how much %s each container needs, sidecars too, "+
					"and request it in the source of the %s %s", name, target.Kind, target.Name)},
			}
		}
	}
	return finding{}
}

func lacksRequest(hpa autoscaler, pod *corev1.Pod) (container string, name corev1.ResourceName) {
	for _, metric := range hpa.Spec.Metrics {
		only := ""
		switch whole, one := metric.Resource, metric.ContainerResource; {
		case whole != nil && whole.Target.AverageUtilization != nil:
			if _, complete := podresources.Request(pod, whole.Name); complete {
				continue
			}
			name = whole.Name
		case one != nil && one.Target.AverageUtilization != nil:
			name, only = one.Name, one.Container
		default:
			continue
		}
		for c := range podresources.Containers(pod) {
			if _, isSet := c.Resources.Requests[name]; c.Lasting && !isSet && (only == "" || only == c.Name) {
				return c.Name, name
			}
		}
	}
	return "", ""
}

func (f *facts) withheldPods(hpa autoscaler) finding {
	if len(hpa.gaps) == 0 || len(hpa.gaps[0].Examples) == 0 {
		return finding{}
	}
	gap := hpa.gaps[0]
	found := finding{
		Status: fault, Summary: "HPAs lack the metrics of their pods", Reason: gap.Reason, symptom: symptom(gap.Reason),
		Cause: "the pod " + gap.Examples[0].Name + ": " + gap.Cause, remedy: remedy{Fix: gap.Advice},
	}
	if gap.Lasting == 0 {
		found.Status = warning
	}
	return found
}

func (f *facts) controllersReason(hpa autoscaler) finding {
	if hpa.works() {
		return finding{}
	}
	for _, kind := range []autoscalingv2.HorizontalPodAutoscalerConditionType{
		autoscalingv2.AbleToScale, autoscalingv2.ScalingActive,
	} {
		if c := hpa.condition(kind); c.Status == corev1.ConditionFalse {
			found := finding{
				Status: fault, Summary: "HPAs do not scale, with the reason " + c.Reason, Cause: c.Message,
				remedy: remedy{
					Fix: "decide from the HPA's Events what to change",
					See: f.shell.kubectl("--namespace", hpa.Namespace, "describe", "hpa", hpa.Name),
				},
			}
			// Where the server gives reasons, withheldPods would have found one.
			if c.Reason == "FailedGetResourceMetric" && !f.pods.givesReasons() {
				found.symptom = noValues
			}
			return found
		}
	}
	return finding{Status: unchecked, Summary: "Could not check HPAs", Cause: "the controller has given no status yet"}
}
