package doctor

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

// These are on the replicas' Leases, and the same in every release.
const (
	leaseGroupLabel   = "metrics-server/replica-of"
	coveredAnnotation = "metrics-server/covered-nodes"
	readyAnnotation   = "metrics-server/ready"
)

func (f *facts) missingObjects() []finding {
	s := &f.server
	// With neither of these, the server was uninstalled, and its APIServices are left over.
	if len(s.missing) == 0 || s.lacks("Service") && s.lacks("Deployment") {
		return nil
	}
	found := finding{
		Check: checkServer, Status: fault, Summary: "The server's objects are missing",
		Cause:  "the server needs them, and they were deleted or never made",
		remedy: f.reapply("put them back"),
	}
	for _, o := range s.missing {
		found.Objects = append(found.Objects, o.String())
		switch {
		case o.kind == "Secret":
			found.explains = append(found.explains, outage(notTrusted)...)
		case o.kind != "ServiceAccount":
			found.explains = append(found.explains, noPods, notRouted, notAnswered)
		case o.NamespacedName != s.account():
			found.explains = append(found.explains,
				gapOf(reason.Unauthorized), gapOf(reason.NoKubeletToken), podUnready)
		default:
			found.explains = append(found.explains,
				outage(noPods, podCrashes, gapOf(reason.Unauthorized), gapOf(reason.StaleInventory))...)
			found.Fix += ". Then delete the server's pods, because their tokens belong to the deleted ServiceAccount"
		}
	}
	return []finding{found}
}

func (f *facts) missingPods() []finding {
	s := &f.server
	if s.deployment == nil || !s.podsListed || len(s.pods) > 0 {
		return nil
	}
	found := finding{
		Check: checkServer, Status: fault, Summary: "The server has no pods", symptom: noPods, explains: outage(),
	}
	if s.replicas() == 0 {
		found.Cause = "its Deployment is scaled to zero"
		found.remedy = f.reapply("unless you meant that, restore the number of replicas")
		return []finding{found}
	}
	found.Cause, found.temporary = "its Deployment has made none yet", true
	for _, c := range s.deployment.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			found.Cause, found.temporary = c.Message, false
		}
	}
	found.remedy = remedy{
		Fix: "if a quota or a policy refuses the pods, decide whether to change that rule or the pods",
		See: f.kubectl("describe", "deployment/"+s.deployment.Name),
	}
	return []finding{found}
}

// unreadyPods gives one finding for the pods that share a summary, with the cause of the first.
func (f *facts) unreadyPods() (all []finding) {
	s := &f.server
	for i := range s.pods {
		if pod := &s.pods[i]; !isReady(pod) {
			found := f.whyUnready(pod)
			found.Check = checkServer
			if s.readyPods() == 0 {
				found.Status, found.explains = fault, []symptom{notRouted, notAnswered}
			}
			found.temporary = found.temporary || s.isReplacing(pod)
			all = addTo(all, found, pod.Name)
		}
	}
	return all
}

// addTo adds an object to the finding in all that has the same summary and reason. If there is none, it appends found.
func addTo(all []finding, found finding, object string) []finding {
	at := slices.IndexFunc(all, func(f finding) bool { return f.Summary == found.Summary && f.Reason == found.Reason })
	if at < 0 {
		at = len(all)
		all = append(all, found)
	}
	all[at].Objects = append(all[at].Objects, object)
	if found.Status == fault {
		all[at].Status = fault
	}
	return all
}

// nodeProblem says why a pod's node is not ready. It is empty if the node is ready, or was not read.
func (f *facts) nodeProblem(pod *corev1.Pod) string {
	node := f.nodeObjects[pod.Spec.NodeName]
	if node == nil {
		return ""
	}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue {
			return fmt.Sprintf("the node %s has Ready=%s (%s: %s)", node.Name, c.Status, c.Reason, c.Message)
		}
	}
	return ""
}

// whyUnready explains one unready pod. Its status assumes that another pod is ready.
func (f *facts) whyUnready(pod *corev1.Pod) finding {
	if problem := f.nodeProblem(pod); problem != "" {
		return finding{
			Status: warning, Summary: "The node of the server's pod is not ready", Cause: problem, temporary: true,
			remedy: remedy{
				Fix: "repair the node, or delete the pod so that another node runs it",
				See: f.shell.kubectl("describe", "node", pod.Spec.NodeName),
			},
		}
	}
	describe := f.kubectl("describe", "pod", pod.Name)
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return finding{
				Status: fault, Summary: "The server's pod cannot be scheduled", Cause: c.Reason + ": " + c.Message,
				remedy: remedy{Fix: "decide whether to make room for it, or to change its placement", See: describe},
				// A cluster autoscaler may be adding a node.
				temporary: true,
			}
		}
	}
	found := finding{
		Status: warning, Summary: "The server's pod is not ready", symptom: podUnready, temporary: true,
		Cause:  "it is " + string(pod.Status.Phase) + ", and has not passed its readiness probe",
		remedy: remedy{Fix: "unless it has only just started, see its log", See: f.kubectl("logs", pod.Name)},
	}
	for _, c := range pod.Status.ContainerStatuses {
		ended, waiting := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated), c.State.Waiting
		switch {
		case waiting != nil && strings.Contains(waiting.Reason, "Image"):
			return finding{
				Status: fault, Summary: "The server's image cannot be pulled",
				Cause: waiting.Reason + ": " + waiting.Message,
				remedy: remedy{
					Fix: "decide whether to push " + c.Image + ", to let the nodes pull it, or to use another image",
				},
			}
		case ended != nil && c.State.Running == nil:
			return f.whyEnded(pod, c.Name, ended)
		case waiting != nil:
			found.Cause = waiting.Reason + ": " + waiting.Message
			found.remedy = remedy{Fix: "if this continues, see the pod's Events", See: describe}
			return found
		}
	}
	if covered, best := f.server.coverageOf(pod); covered < best {
		return finding{
			Status: warning, Summary: "A replica has withdrawn", symptom: podUnready,
			Cause: fmt.Sprintf("from the node %s it has values for %s, where another replica has %d",
				pod.Spec.NodeName, count(covered, "node"), best),
			remedy: remedy{
				Fix: "delete the pod. If the new pod also turns unready, " +
					"allow traffic from its node to every kubelet's port",
				See: found.See,
			},
		}
	}
	if why, line := reasonInLog(f.server.logs[pod.Name]); why != reason.None {
		found.Reason, found.Cause = why.String(), why.Cause()+". Its log says: "+line
		found.remedy = f.fixFor(reason.Gap{Reason: why.String(), Advice: why.Advice()})
	}
	return found
}

// coverageOf returns how many nodes a withdrawn pod covers, and the most that a ready pod covers. Both are zero if the
// pod has not withdrawn, and during a rollout.
func (s *server) coverageOf(pod *corev1.Pod) (covered, best int) {
	withdrawn := false
	for _, lease := range s.leases {
		nodes, _ := strconv.Atoi(lease.Annotations[coveredAnnotation]) // zero if it is no number
		if lease.Annotations[readyAnnotation] == "true" {
			best = max(best, nodes)
		} else if slices.ContainsFunc(lease.OwnerReferences,
			func(o metav1.OwnerReference) bool { return o.UID == pod.UID }) {
			covered, withdrawn = nodes, true
		}
	}
	if !withdrawn || s.rollingOut() {
		return 0, 0
	}
	return covered, best
}

func (f *facts) whyEnded(pod *corev1.Pod, container string, ended *corev1.ContainerStateTerminated) finding {
	found := finding{
		Status: fault, Summary: "The server's pod crashes", symptom: podCrashes,
		Cause: fmt.Sprintf("it exited with %d (%s): %s", ended.ExitCode, ended.Reason, ended.Message),
		remedy: remedy{
			Fix: "decide from the last lines of its log what to change",
			See: f.kubectl("logs", pod.Name, "--container", container, "--previous"),
		},
	}
	own := f.server.container()
	if container != own.Name {
		return found
	}
	if limit := own.Resources.Limits.Memory(); ended.Reason == "OOMKilled" && !limit.IsZero() {
		found.symptom, found.Cause = "", "OOMKilled: it went over its memory limit of "+limit.String()
		found.remedy = f.reconfigure("raise resources.limits.memory as docs/performance.md advises")
	} else if refused := refusedFlags(ended.Message, f.server.flags()); len(refused) > 0 {
		found.symptom, found.Summary = "", "The server refuses its flags"
		found.remedy = f.reconfigure("correct or remove --" + strings.Join(refused, " and --"))
	}
	return found
}

// refusedFlags returns the flags that the server's termination message rejects. Each is the first flag on its line.
func refusedFlags(message string, present flags) (names []string) {
	_, problems, found := strings.Cut(message, "invalid flags")
	if !found {
		return nil
	}
	for line := range strings.Lines(problems) {
		name := nameOf(regexp.MustCompile(`--[\w-]+`).FindString(line))
		isGiven := slices.ContainsFunc(present, func(arg string) bool { return nameOf(arg) == name })
		if name != "" && isGiven && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// reasonInLog finds the last failed scrape in a log. It recognizes this project's reason codes, and the errors of Go's
// TLS and HTTP clients, which other servers log too.
func reasonInLog(log string) (_ reason.Reason, line string) {
	type sign struct {
		text string
		why  reason.Reason
	}
	var signs []sign
	for why := range reason.All() {
		signs = append(signs, sign{`reason="` + why.String() + `"`, why})
	}
	signs = append(signs,
		sign{"x509:", reason.CertificateNotTrusted}, sign{"tls: internal error", reason.NoServingCertificate},
		sign{"Forbidden", reason.Forbidden}, sign{"Unauthorized", reason.Unauthorized},
		sign{"dial tcp", reason.KubeletUnreachable}, sign{"deadline exceeded", reason.KubeletTimeout})
	for _, line := range slices.Backward(strings.Split(log, "\n")) {
		for _, sign := range signs {
			if strings.Contains(line, "scrape") && strings.Contains(line, sign.text) {
				return sign.why, reason.Printable(line, 400)
			}
		}
	}
	return reason.None, ""
}

// routing follows a request from kube-apiserver to the ready pods.
func (f *facts) routing() []finding {
	s := &f.server
	if s.service == nil || s.readyPods() == 0 {
		return nil
	}
	found := finding{
		Check: checkServer, Status: fault, Summary: "The Service " + s.Name + " does not lead to the server's pods",
		symptom: notRouted, explains: []symptom{notAnswered},
		remedy: f.reapply("put the Service's selector and ports back"),
	}
	selector := labels.Set(s.service.Spec.Selector).AsSelector()
	why := f.api(mainAPI).object.unavailability()
	switch {
	case s.deployment != nil && !selector.Matches(labels.Set(s.pods[0].Labels)):
		found.Cause = "the pods do not match the Service's selector, " + selector.String()
	case s.noEndpoints && s.port() == (corev1.ContainerPort{}):
		found.Cause = "the pods have no port with the name in the Service's targetPort"
	case s.noEndpoints:
		found.Cause, found.temporary = "the pods are ready, but the Service has no endpoints yet", true
		found.remedy = remedy{Fix: "if this continues, check that kube-controller-manager is running"}
	case why.Reason == "FailedDiscoveryCheck" && !strings.Contains(why.Message, "bad status") &&
		!isCertificateError(why.Message):
		found.Summary, found.Cause, found.temporary = "kube-apiserver cannot reach the server's pods", why.Message, true
		port := s.port()
		found.remedy = remedy{Fix: fmt.Sprintf("decide whether to open the pods' port %d to the control plane in your "+
			"firewalls, or to put the pods on the host network (the chart's hostNetwork.enabled)", port.ContainerPort)}
		if closing := s.policiesThatClose(port); len(closing) > 0 {
			found.Cause = fmt.Sprintf("the NetworkPolicy %s selects them, and no policy opens their port %d to all "+
				"clients: %s", strings.Join(closing, " and "), port.ContainerPort, why.Message)
			found.remedy = remedy{
				Fix: fmt.Sprintf("decide whether to allow TCP port %d from every kube-apiserver. The chart's "+
					"networkPolicy.enabled makes such a policy", port.ContainerPort),
				See: f.kubectl("describe", "networkpolicy", closing[0]),
			}
		}
	default:
		return []finding{passed(checkServer, fmt.Sprintf("Ready: %d of %s behind the Service %s",
			s.readyPods(), count(len(s.pods), "pod"), s.NamespacedName))}
	}
	return []finding{found}
}

// port returns the pods' port that the Service leads to. It is zero if the Service names one that they do not have.
func (s *server) port() corev1.ContainerPort {
	for _, p := range s.service.Spec.Ports {
		for _, own := range s.container().Ports {
			if isPort(p.TargetPort, own) {
				return own
			}
		}
		if p.TargetPort.Type == intstr.Int {
			return corev1.ContainerPort{ContainerPort: p.TargetPort.IntVal}
		}
	}
	return corev1.ContainerPort{}
}

func isPort(given intstr.IntOrString, port corev1.ContainerPort) bool {
	return given == intstr.FromString(port.Name) || given == intstr.FromInt32(port.ContainerPort)
}

// policiesThatClose names the NetworkPolicies that limit who can reach the pods, unless one opens the port to all.
// The doctor does not know from which addresses kube-apiserver connects, so it cannot judge a narrower rule.
func (s *server) policiesThatClose(port corev1.ContainerPort) (names []string) {
	covers := func(p networkingv1.NetworkPolicyPort) bool {
		if p.Protocol != nil && *p.Protocol != corev1.ProtocolTCP {
			return false
		}
		if p.Port == nil || isPort(*p.Port, port) {
			return true
		}
		return p.EndPort != nil && p.Port.IntVal <= port.ContainerPort && port.ContainerPort <= *p.EndPort
	}
	opens := func(rule networkingv1.NetworkPolicyIngressRule) bool {
		return len(rule.From) == 0 && (len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, covers))
	}
	for _, policy := range s.policies {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		if err != nil || !selector.Matches(labels.Set(s.pods[0].Labels)) ||
			!slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
			continue
		}
		if s.podSpec().HostNetwork || slices.ContainsFunc(policy.Spec.Ingress, opens) {
			return nil
		}
		names = append(names, policy.Name)
	}
	return names
}
