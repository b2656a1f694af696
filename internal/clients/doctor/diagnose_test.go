package doctor

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/util/cert"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

// scenario is a change to a healthy cluster. It must give exactly one warning or fault, or none if want is empty.
type scenario struct {
	name   string
	change func(*facts)
	// want has parts of the finding's text, and unwanted what must not be in it.
	want, unwanted []string
	// command is the finding's Run line. Most have none.
	command string
}

func checkScenarios(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			f := healthy()
			s.change(f)
			d := diagnose(f)
			d.Findings = slices.DeleteFunc(d.Findings, func(f finding) bool { return f.Status == ok })
			text := textOf(t, d)
			if want := min(1, len(s.want)); len(d.Findings) != want {
				t.Fatalf("want %d findings, got:\n%s", want, text)
			}
			if d.Healthy != (len(d.Findings) == 0 || d.Findings[0].Status == warning) {
				t.Errorf("healthy is %t:\n%s", d.Healthy, text)
			}
			for _, found := range d.Findings {
				if found.Fix == "" || found.Command != s.command {
					t.Errorf("want a fix, and the command %q:\n%s", s.command, text)
				}
			}
			for _, part := range s.want {
				if !strings.Contains(text, part) {
					t.Errorf("%q is missing from:\n%s", part, text)
				}
			}
			for _, part := range s.unwanted {
				if strings.Contains(text, part) {
					t.Errorf("%q should not be in:\n%s", part, text)
				}
			}
		})
	}
}

// textOf has one space between words.
func textOf(t *testing.T, d Diagnosis) string {
	var out strings.Builder
	must.Succeed(t, d.WriteText(&out))
	var lines []string
	for line := range strings.Lines(out.String()) {
		lines = append(lines, strings.Join(strings.Fields(line), " ")+"\n")
	}
	return strings.Join(lines, "")
}

func ended(why, message string) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: why, Message: message}}
}

func account(name string) []object {
	return []object{{"ServiceAccount", types.NamespacedName{Namespace: "kube-system", Name: name}}}
}

func TestMissingPermissions(t *testing.T) {
	checkScenarios(t, []scenario{{
		name: "the main binding is deleted",
		change: func(f *facts) {
			f.stopPod(corev1.ContainerState{})
			f.deny("nodes", "pods", "events")
			f.addHPA("web", "web", "FailedGetResourceMetric")
		},
		want: []string{
			"FAULT The server lacks permissions: list/watch nodes, list/watch pods",
			"Effect: The server's pod is not ready", "Effect: APIServices of", "Effect: HPAs have no provider",
		},
	}, {
		name:     "the kubelet account's binding is deleted, and kubelets have not noticed yet",
		change:   func(f *facts) { f.deny("nodes/metrics", "nodes/stats") },
		want:     []string{"FAULT The server lacks permissions", "every kubelet refuses the server"},
		unwanted: []string{"Windows"},
	}, {
		name:   "only the Summary is forbidden",
		change: func(f *facts) { f.deny("nodes/stats") },
		want:   []string{"warning The server lacks permissions: get nodes/stats", "Windows"},
	}, {
		name:   "upstream may not read its only source",
		change: func(f *facts) { f.runUpstream(); f.deny("nodes/metrics") },
		want:   []string{"FAULT The server lacks permissions: get nodes/metrics"},
	}, {
		name: "kubelets get a client certificate, so the account needs no right to them",
		change: func(f *facts) {
			f.addFlags("--kubelet-client-certificate=/client.crt")
			f.deny("nodes/metrics", "nodes/stats")
		},
	}, {
		name:   "the Secret is forbidden",
		change: func(f *facts) { f.deny("secrets") },
		want:   []string{"FAULT", "update secrets metrics-server-tls"},
	}, {
		name: "the APIServices are forbidden",
		change: func(f *facts) {
			f.deny("apiservices.apiregistration.k8s.io")
			f.takeDown("", "x509: unknown authority")
		},
		want: []string{"patch apiservices", "Effect: The caBundle does not fit"},
	}, {
		name:   "the Leases are forbidden",
		change: func(f *facts) { f.deny("leases.coordination.k8s.io") },
		want:   []string{"warning", "create/update/delete leases"},
	}, {
		name: "the kubelets' token is forbidden",
		change: func(f *facts) {
			f.deny("serviceaccounts/token")
			f.failNodes(reason.NoKubeletToken, "a", "b")
		},
		want: []string{"create serviceaccounts/token metrics-server-kubelet", "Effect: No current metrics for 2 of 2"},
	}, {
		name: "unverified kubelets get a powerful token",
		change: func(f *facts) {
			f.addFlags("--kubelet-insecure-tls")
			f.server.kubeletsMayListPods = true
		},
		want: []string{"warning An attacker who impersonates a kubelet"},
	}})
}

func TestTheServersFaults(t *testing.T) {
	checkScenarios(t, []scenario{{
		name:   "all is well",
		change: func(*facts) {},
	}, {
		name:   "the cluster does not answer",
		change: func(f *facts) { f.unreachable = errors.New("refused") },
		want:   []string{"FAULT The cluster cannot be read"},
	}, {
		name:   "the user may read no metrics",
		change: func(f *facts) { f.nodes, f.pods = coverage{}, coverage{} },
		want:   []string{"No values were seen"},
	}, {
		name: "the kubelet account is deleted",
		change: func(f *facts) {
			f.server.missing = account("metrics-server-kubelet")
			f.failNodes(reason.Unauthorized, "a", "b")
		},
		want:     []string{"missing: ServiceAccount kube-system/metrics-server-kubelet", "[unauthorized]"},
		unwanted: []string{"webhook", "delete the server's pods"},
	}, {
		name:   "the server's own account is deleted",
		change: func(f *facts) { f.server.missing = account("metrics-server") },
		want:   []string{"Then delete the server's pods"},
	}, {
		name: "the Deployment is scaled to zero",
		change: func(f *facts) {
			f.takeDown("MissingEndpoints", "none")
			f.server.pods, f.server.deployment.Spec.Replicas = nil, new(int32(0))
		},
		want: []string{"has no pods", "scaled to zero"},
	}, {
		name: "a flag is refused",
		change: func(f *facts) {
			f.addFlags("--logtostderr", "--v", "2")
			f.stopPod(ended("Error", "invalid flags (--help lists them):\n  --logtostderr is gone; keep --v"))
		},
		want: []string{"refuses its flags", "Fix: correct or remove --logtostderr, in your manifests"},
	}, {
		name:   "the pod panics",
		change: func(f *facts) { f.stopPod(ended("Error", "panic")) },
		want:   []string{"crashes", "--previous"},
	}, {
		name: "the memory limit is too low",
		change: func(f *facts) {
			f.ownContainer().Resources.Limits = corev1.ResourceList{"memory": resource.MustParse("200Mi")}
			f.stopPod(ended("OOMKilled", ""))
		},
		want: []string{"limit of 200Mi", "raise resources.limits.memory"},
	}, {
		name: "the image cannot be pulled",
		change: func(f *facts) {
			f.stopPod(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}})
		},
		want: []string{"cannot be pulled", "Fix: decide"},
	}, {
		name: "no node has room for the pod",
		change: func(f *facts) {
			f.stopPod(corev1.ContainerState{})
			f.server.pods[0].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: "False"}}
		},
		want: []string{"cannot be scheduled", "Fix: decide"},
	}, {
		name: "the pod's node is not ready",
		change: func(f *facts) {
			f.stopPod(corev1.ContainerState{})
			f.addNode("a").Status.Conditions = []corev1.NodeCondition{
				{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Reason: "NodeStatusUnknown"},
			}
		},
		want: []string{
			"FAULT The node of the server's pod is not ready", "node a has Ready=Unknown",
			"See: kubectl describe node a",
		},
		unwanted: []string{"log"},
	}, {
		name: "an unready pod's log has the cause",
		change: func(f *facts) {
			f.stopPod(corev1.ContainerState{})
			f.server.logs = map[string]string{"ms-1": "Failed to scrape node: x509: unknown"}
		},
		want: []string{"not ready [certificate_not_trusted]", "serverTLSBootstrap"},
	}, {
		name: "one of two pods is unready",
		change: func(f *facts) {
			f.server.pods = append(f.server.pods, podOf("metrics-server", "ms-2"))
			f.server.logs = map[string]string{"ms-2": "Failed to scrape node: x509: unknown"}
		},
		want: []string{"warning The server's pod is not ready"},
	}, {
		name: "a replica has withdrawn",
		change: func(f *facts) {
			f.server.pods = append(f.server.pods, podOf("metrics-server", "ms-2"))
			for pod, ready := range map[types.UID][2]string{"ms-1": {"true", "2"}, "ms-2": {"false", "0"}} {
				f.server.leases = append(f.server.leases, coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
					Annotations:     map[string]string{readyAnnotation: ready[0], coveredAnnotation: ready[1]},
					OwnerReferences: []metav1.OwnerReference{{UID: pod}},
				}})
			}
		},
		want: []string{"warning A replica has withdrawn: ms-2", "0 nodes, where another replica has 2"},
	}, {
		name: "the Service has a wrong targetPort",
		change: func(f *facts) {
			f.takeDown("MissingEndpoints", "none")
			f.server.noEndpoints, f.server.service.Spec.Ports[0].TargetPort = true, intstr.FromString("web")
		},
		want: []string{"no port with the name in the Service's targetPort"},
	}})
}

func TestUnreachablePodsAndNetworkPolicies(t *testing.T) {
	policy := func(name string, rules ...networkingv1.NetworkPolicyIngressRule) networkingv1.NetworkPolicy {
		return networkingv1.NetworkPolicy{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: networkingv1.NetworkPolicySpec{
				PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}, Ingress: rules,
			},
		}
	}
	opening := func(port intstr.IntOrString) networkingv1.NetworkPolicy {
		return policy("open", networkingv1.NetworkPolicyIngressRule{
			Ports: []networkingv1.NetworkPolicyPort{{Port: &port}},
		})
	}
	behind := func(policies ...networkingv1.NetworkPolicy) func(*facts) {
		return func(f *facts) {
			f.takeDown("FailedDiscoveryCheck", "i/o timeout")
			f.server.policies = policies
		}
	}
	denyAll, forOtherPods := policy("deny-all"), policy("other")
	forOtherPods.Spec.PodSelector.MatchLabels = map[string]string{"app": "other"}
	firewall := []string{"cannot reach", "port 10250 to the control plane in your firewalls"}
	checkScenarios(t, []scenario{
		{name: "there is no policy", change: behind(), want: firewall},
		{name: "a policy selects other pods", change: behind(forOtherPods), want: firewall},
		{name: "a policy opens the port by name", change: behind(denyAll, opening(intstr.FromString("https"))),
			want: firewall},
		{name: "a policy denies all", change: behind(denyAll),
			want: []string{"kube-apiserver cannot reach", "NetworkPolicy deny-all selects them", "TCP port 10250"}},
		{name: "a policy opens the Service's port, and not the pod's", change: behind(opening(intstr.FromInt32(443))),
			want: []string{"NetworkPolicy open selects them"}},
	})
}

func TestTheAPIsFaults(t *testing.T) {
	keda := types.NamespacedName{Namespace: "keda", Name: "keda"}
	leaveOver := func(f *facts) *api {
		a := f.register("v1beta1", externalGroup, keda)
		a.failure, a.blocksNamespaces = errors.New("gone"), true
		a.object.Status.Conditions = []metav1.Condition{{Type: "Available", Reason: "ServiceNotFound"}}
		return a
	}
	checkScenarios(t, []scenario{{
		name:   "v1 is missing",
		change: func(f *facts) { f.apis = f.apis[:1] },
		want:   []string{"FAULT APIServices are missing: v1.metrics.k8s.io"},
	}, {
		name:   "v1 is missing during a rollout",
		change: func(f *facts) { f.apis, f.server.deployment.Generation = f.apis[:1], 2 },
	}, {
		name:   "upstream has no v1, whatever its shutdown delay",
		change: func(f *facts) { f.runUpstream(); f.addFlags("--shutdown-delay-duration=10s") },
	}, {
		name: "a migration was left at its first step",
		change: func(f *facts) {
			f.apis = f.apis[:1]
			f.apis[0].object.Spec.InsecureSkipTLSVerify = true
		},
		want: []string{"warning kube-apiserver does not verify", "migration"},
	}, {
		name:   "nothing is installed",
		change: func(f *facts) { *f = facts{} },
		want:   []string{"FAULT APIServices are missing", "install one"},
	}, {
		name:   "custom metrics are on, and not registered",
		change: func(f *facts) { f.addFlags("--enable-custom-metrics") },
		want:   []string{"v1beta1.custom.metrics.k8s.io, v1beta2", "customMetrics.enabled"},
	}, {
		name:   "the caBundle is wrong",
		change: func(f *facts) { f.takeDown("", "x509: unknown authority") },
		want:   []string{"FAULT The caBundle does not fit", ": v1beta1.metrics.k8s.io, v1.", "Effect: APIServices"},
	}, {
		name:     "a caBundle stands in front of upstream's pod",
		change:   func(f *facts) { f.byHelm(); f.runUpstream(); f.takeDown("", "x509: unknown authority") },
		want:     []string{"FAULT The caBundle does not fit", "Fix: remove spec.caBundle"},
		unwanted: []string{"back"},
	}, {
		name:   "an APIService is left over",
		change: func(f *facts) { leaveOver(f) },
		want:   []string{"left over, and block the deletion of namespaces", "delete these APIServices"},
	}, {
		name: "a release's APIService is left over",
		change: func(f *facts) {
			leaveOver(f).object.Metadata.Annotations = map[string]string{"meta.helm.sh/release-name": "keda"}
		},
		want: []string{"They belong to the Helm release keda"},
	}, {
		name:   "another's APIService is left over after an install",
		change: func(f *facts) { leaveOver(f); f.afterInstall = true },
		want:   []string{"warning APIServices"},
	}, {
		name: "an extra was turned off, and its APIService stays",
		change: func(f *facts) {
			f.register("v1beta2", customGroup, f.server.NamespacedName).failure = errors.New("404")
		},
		want: []string{"left over: v1beta2.custom.metrics.k8s.io", "does not serve them"},
	}, {
		name: "the server keeps KEDA out",
		change: func(f *facts) {
			f.addFlags("--enable-external-metrics")
			f.register("v1beta1", externalGroup, f.server.NamespacedName)
		},
		want: []string{"warning", "so KEDA", "drop the component external-metrics"},
	}, {
		name: "the server runs beside KEDA",
		change: func(f *facts) {
			f.addFlags("--enable-external-metrics")
			f.register("v1beta1", externalGroup, keda)
		},
	}})
}

// addCSR adds a waiting request with the address 192.0.2.1 and some names.
func (f *facts) addCSR(user string, names ...string) {
	if f.csrs == nil {
		f.csrs = &certificatesv1.CertificateSigningRequestList{}
	}
	key := must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	request := must.Get(cert.MakeCSR(key, &pkix.Name{CommonName: user}, names, []net.IP{net.IPv4(192, 0, 2, 1)}))
	number := len(f.csrs.Items) + 1
	f.csrs.Items = append(f.csrs.Items, certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprint("csr-", number), CreationTimestamp: metav1.Unix(int64(number), 0),
		},
		Spec: certificatesv1.CertificateSigningRequestSpec{Username: user, Request: request},
	})
}

func TestWaitingCSRsAreJudgedAndNeverApproved(t *testing.T) {
	checkScenarios(t, []scenario{{
		name: "a node asks for its own names",
		change: func(f *facts) {
			f.failNodes(reason.NoServingCertificate, "a")
			f.addNode("a")
			f.addCSR("system:node:a", "a")
		},
		want: []string{
			"- the node's own names: csr-1 from system:node:a asks for a, 192.0.2.1\n",
			"Effect: No current metrics for 1 of 2 nodes",
		},
	}, {
		name: "the last of many nodes asks for kube-apiserver's name",
		change: func(f *facts) {
			for i := range 2 * shownDetails {
				name := f.addNode(fmt.Sprint("node-", i)).Name
				f.addCSR(nodeUser+name, name)
			}
			f.addNode("z")
			f.addCSR("system:node:z", "z", "kubernetes.default.svc")
		},
		want: []string{"- NOT THE NODE'S OWN: kubernetes.default.svc; csr-101 from system:node:z", "and 51 more"},
	}, {
		name: "a harmless request follows a harmful one",
		change: func(f *facts) {
			f.addNode("a")
			f.addCSR("system:node:a", "kubernetes.default.svc")
			f.addCSR("system:node:a", "a")
		},
		want: []string{"NOT THE NODE'S OWN: kubernetes.default.svc; csr-1", "the node's own names: csr-2"},
	}, {
		name: "a request has more names than a line shows",
		change: func(f *facts) {
			f.addNode("a")
			f.addCSR("system:node:a", slices.Repeat([]string{"a"}, maxLine)...)
		},
		want: []string{"CANNOT BE SHOWN IN FULL"},
	}, {
		name:   "a user who is no node asks",
		change: func(f *facts) { f.addCSR("someone", "a") },
		want:   []string{"NOT FROM THE NODE THAT IT NAMES: csr-1 from someone asks for a, 192.0.2.1"},
	}, {
		name:   "a node asks that does not exist",
		change: func(f *facts) { f.addCSR("system:node:gone", "gone") },
		want:   []string{"NODE NOT SEEN: csr-1"},
	}})
}

func TestTheKubeletsFaults(t *testing.T) {
	const day = 24 * time.Hour
	certificate := func(age, left time.Duration) func(*facts) {
		return func(f *facts) {
			f.nodes.Certificates = []reason.Certificate{
				{Name: "a", NotBefore: f.now.Add(-age), NotAfter: f.now.Add(left)},
			}
		}
	}
	crossing := func(traffic reason.CrossZone) func(*facts) {
		return func(f *facts) { f.addFlags("--kubelet-source=summary"); f.nodes.Summaries = &traffic }
	}
	checkScenarios(t, []scenario{{
		name:   "one kubelet is down",
		change: func(f *facts) { f.failNodes(reason.KubeletUnreachable, "a") },
		want: []string{
			"1 of 2 nodes [kubelet_unreachable]: a", "Effect: No current metrics for 1 of 6 pods", "describe node a",
		},
	}, {
		name:     "all kubelets sign their own certificates",
		change:   func(f *facts) { f.byHelm(); f.failNodes(reason.CertificateNotTrusted, "a", "b") },
		want:     []string{"Fix: decide whether to have the cluster sign", "--kubelet-certificate-authority"},
		unwanted: []string{"insecure"},
	}, {
		name:     "one kubelet is not trusted",
		change:   func(f *facts) { f.failNodes(reason.CertificateNotTrusted, "a") },
		want:     []string{"do not turn verification off"},
		unwanted: []string{"insecure"},
	}, {
		name: "a CA file trusts no kubelet",
		change: func(f *facts) {
			f.addFlags("--kubelet_certificate_authority", "/ca.crt")
			f.failNodes(reason.CertificateNotTrusted, "a", "b")
		},
		want: []string{"add their CA to /ca.crt"},
	}, {
		name:   "a certificate has 65 days left",
		change: certificate(300*day, 65*day),
	}, {
		name:   "a short-lived certificate is young",
		change: certificate(day, 10*day),
		want:   []string{"warning Near or past expiry"},
	}, {
		name:   "a certificate should have been renewed",
		change: certificate(340*day, 25*day),
		want:   []string{"FAULT Near or past expiry"},
	}, {
		name:   "little traffic crosses zones",
		change: crossing(reason.CrossZone{Bytes: 2e6, Seconds: 60}),
	}, {
		name:   "the first scrapes are not taken for the rate of traffic",
		change: crossing(reason.CrossZone{Bytes: 2e9, Seconds: 5}),
	}, {
		name:   "much traffic crosses zones",
		change: crossing(reason.CrossZone{Bytes: 8e6, Seconds: 60}),
		want:   []string{"346 GB a month", "remove --kubelet-source"},
	}, {
		name:   "the extras cause traffic between zones",
		change: crossing(reason.CrossZone{Bytes: 8e6, Seconds: 60, ForExtras: true}),
		want:   []string{"decide whether ephemeral storage"},
	}, {
		name:   "another server answers after an install",
		change: func(f *facts) { f.afterInstall, f.nodes.Kind = true, "" },
		want:   []string{"FAULT The installed server has not been", "another server answers"},
	}})
}

func TestTheAutoscalersFaults(t *testing.T) {
	const starved = "FailedGetResourceMetric"
	web, canary := podOf("web", "web-1"), podOf("web-canary", "canary-1")
	checkScenarios(t, []scenario{{
		name:   "an HPA works",
		change: func(f *facts) { f.addHPA("a", "web", "", web) },
	}, {
		name: "two HPAs have one target",
		change: func(f *facts) {
			f.addHPA("a", "web", "AmbiguousSelector", web)
			f.addHPA("b", "web", "AmbiguousSelector", web)
		},
		want:     []string{"so none of them scales: shop/a, shop/b", "both scale the Deployment web"},
		unwanted: []string{"request"},
	}, {
		name: "two targets' selectors overlap",
		change: func(f *facts) {
			f.addHPA("a", "web", starved, web, canary)
			f.addHPA("b", "web-canary", starved, canary)
		},
		want: []string{"shop/a, shop/b", "both select the pod canary-1"},
	}, {
		name:     "another workload's pod without requests stops an HPA",
		change:   func(f *facts) { f.addHPA("a", "web", starved, canary, web) },
		want:     []string{"FAULT HPAs count the pods of another workload", "also selects the Deployment web-canary"},
		unwanted: []string{"request"},
	}, {
		name:   "a working HPA counts another workload's pod",
		change: func(f *facts) { f.addHPA("a", "web", "", web, canary) },
		want:   []string{"warning HPAs count"},
	}, {
		name:   "a container has no request",
		change: func(f *facts) { f.addHPA("a", "web", starved, web) },
		want:   []string{"app of the pod web-1 requests no cpu"},
	}, {
		name: "nothing provides external metrics",
		change: func(f *facts) {
			f.addHPA("a", "web", "").Spec.Metrics[0].Type = autoscalingv2.ExternalMetricSourceType
		},
		want: []string{"no provider of external.metrics.k8s.io", "KEDA"},
	}, {
		name: "an HPA's pods are on a failing node",
		change: func(f *facts) {
			f.failNodes(reason.KubeletTimeout, "a")
			f.addHPA("a", "web", starved).gaps = f.pods.Gaps
		},
		want: []string{"1 of 2 nodes", "Effect: HPAs lack the metrics of their pods [kubelet_timeout]: shop/a"},
	}, {
		name:   "an HPA's target is gone",
		change: func(f *facts) { f.addHPA("a", "gone", "FailedGetScale") },
		want:   []string{"with the reason FailedGetScale", "describe hpa a"},
	}})
}

func TestTwoFaultsAreTwoFindings(t *testing.T) {
	f := healthy()
	f.deny("leases.coordination.k8s.io")
	f.failNodes(reason.KubeletTimeout, "a")
	if text := textOf(t, diagnose(f)); !strings.Contains(text, "warning The server lacks") ||
		!strings.Contains(text, "FAULT No current metrics for 1 of 2 nodes") {
		t.Errorf("got:\n%s", text)
	}
}

func TestAFaultIsFinalOnlyIfWaitingCannotFixIt(t *testing.T) {
	for name, c := range map[string]struct {
		change    func(*facts)
		wantFinal bool
	}{
		"a lasting gap is final": {
			change: func(f *facts) { f.failNodes(reason.CertificateNotTrusted, "a", "b") }, wantFinal: true,
		},
		"a lasting gap during a rollout is not final": {change: func(f *facts) {
			f.failNodes(reason.CertificateNotTrusted, "a", "b")
			f.server.deployment.Generation++
		}},
		"a crash is final": {change: func(f *facts) { f.stopPod(ended("Error", "")) }, wantFinal: true},
		"a crash of an image that a rollout replaces is not final": {change: func(f *facts) {
			f.stopPod(ended("Error", ""))
			f.server.pods[0].Spec.Containers = []corev1.Container{{Image: "example/ms:0"}}
			f.server.deployment.Generation++
		}},
		"a pod that is starting is not final": {change: func(f *facts) { f.stopPod(corev1.ContainerState{}) }},
	} {
		f := healthy()
		c.change(f)
		if d := diagnose(f); d.Healthy || d.Final != c.wantFinal {
			t.Errorf("%s: got %+v", name, d)
		}
	}
}
