package doctor

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

const (
	metricsGroup  = "metrics.k8s.io"
	customGroup   = "custom.metrics.k8s.io"
	externalGroup = "external.metrics.k8s.io"
	// mainAPI is the APIService that the HPA, the VPA and kubectl top all use.
	mainAPI     = "v1beta1." + metricsGroup
	v1API       = "v1." + metricsGroup
	metricsPath = "/apis/" + metricsGroup + "/v1beta1"
)

// facts is what the doctor has read from a cluster. A zero field was not read, so no rule may treat it as a fault.
type facts struct {
	now          time.Time
	afterInstall bool
	shell        shell
	// unreachable is set if the cluster does not answer at all.
	unreachable error
	// unchecked says what could not be read.
	unchecked []finding

	// apis has the registered metrics APIs, of any provider.
	apis        []api
	server      server
	nodes, pods coverage
	// csrs is nil if they may not be listed.
	csrs *certificatesv1.CertificateSigningRequestList
	// nodeObjects has the nodes by name. It is nil if they were not needed, or may not be listed.
	nodeObjects map[string]*corev1.Node
	hpas        []autoscaler
	// helmRevision is the current revision of the server's Helm release. It is zero if a rollback to it is not safe.
	helmRevision int
}

// api is one version of a metrics API.
type api struct {
	// name is the name of its APIService.
	name, group string
	// object is zero if the user may not read APIServices.
	object apiService
	// failure is why it does not answer.
	failure          error
	blocksNamespaces bool
}

// apiService has the fields of an APIService that the doctor needs. The real type would import all of kube-aggregator.
type apiService struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Group                 string               `json:"group"`
		Version               string               `json:"version"`
		Service               types.NamespacedName `json:"service"`
		CABundle              []byte               `json:"caBundle"`
		InsecureSkipTLSVerify bool                 `json:"insecureSkipTLSVerify"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// unavailability returns the condition that says why the API is not available, or the zero Condition.
func (a apiService) unavailability() metav1.Condition {
	for _, c := range a.Status.Conditions {
		if c.Type == "Available" && c.Status != metav1.ConditionTrue {
			return c
		}
	}
	return metav1.Condition{}
}

// api returns the zero api if none of that name is registered.
func (f *facts) api(name string) api {
	if i := slices.IndexFunc(f.apis, func(a api) bool { return a.name == name }); i >= 0 {
		return f.apis[i]
	}
	return api{}
}

// registration is the APIService that names the server. It is zero if there is none, or it may not be read.
func (f *facts) registration() apiService {
	if main := f.api(mainAPI); main.registered() {
		return main.object
	}
	return f.api(v1API).object
}

// isThisProject reports whether the server is known to be this project's: by its answer, or by a flag that
// kubernetes-sigs/metrics-server would refuse.
func (f *facts) isThisProject() bool {
	flags := f.server.flags()
	return f.nodes.givesReasons() || flags.value("tls-secret") != "" || flags.value("kubelet-service-account") != ""
}

func (a api) registered() bool { return a.name != "" }
func (a api) answers() bool    { return a.registered() && a.failure == nil }

// leadsToServer reports whether an API is routed to the server. If its APIService was not read, the group decides.
func (f *facts) leadsToServer(a api) bool {
	if a.object.Spec.Service.Name == "" {
		return a.group == metricsGroup
	}
	return a.object.Spec.Service == f.server.NamespacedName
}

// server is the workload that serves metrics.k8s.io. Its name is the name of its Service.
type server struct {
	types.NamespacedName
	service    *corev1.Service
	deployment *appsv1.Deployment
	// missing has the objects that the server needs, and that do not exist.
	missing []object
	// pods leaves out those that are terminating or have finished.
	pods       []corev1.Pod
	podsListed bool
	// logs has the last lines of some pods' logs, by pod name.
	logs        map[string]string
	noEndpoints bool
	leases      []coordinationv1.Lease
	policies    []networkingv1.NetworkPolicy

	permissionsChecked bool
	denied             []permission
	// kubeletsMayListPods is true if the token that the server sends to kubelets can list all pods.
	kubeletsMayListPods bool
}

type object struct {
	kind string
	types.NamespacedName
}

func (o object) String() string { return o.kind + " " + o.NamespacedName.String() }

func (s *server) lacks(kind string) bool {
	return slices.ContainsFunc(s.missing, func(o object) bool { return o.kind == kind })
}

// podSpec returns the Deployment's template. Without a Deployment, it returns the spec of a running pod.
func (s *server) podSpec() corev1.PodSpec {
	switch {
	case s.deployment != nil:
		return s.deployment.Spec.Template.Spec
	case len(s.pods) > 0:
		return s.pods[0].Spec
	}
	return corev1.PodSpec{}
}

// container returns the one named metrics-server, or else the first. The result has no name if there is none.
func (s *server) container() corev1.Container {
	all := s.podSpec().Containers
	if len(all) == 0 {
		return corev1.Container{}
	}
	for _, c := range all {
		if c.Name == "metrics-server" {
			return c
		}
	}
	return all[0]
}

func (s *server) flags() flags {
	c := s.container()
	return slices.Concat(c.Command, c.Args)
}

func (s *server) account() types.NamespacedName {
	return types.NamespacedName{Namespace: s.Namespace, Name: cmp.Or(s.podSpec().ServiceAccountName, "default")}
}

// named reads a flag of the form [NAMESPACE/]NAME. The name is empty if it is not set.
func (s *server) named(flag string) types.NamespacedName {
	value := s.flags().value(flag)
	if namespace, name, found := strings.Cut(value, "/"); found {
		return types.NamespacedName{Namespace: namespace, Name: name}
	}
	return types.NamespacedName{Namespace: s.Namespace, Name: value}
}

// kubeletAccount returns the ServiceAccount whose tokens the server sends to kubelets.
func (s *server) kubeletAccount() types.NamespacedName {
	if account := s.named("kubelet-service-account"); account.Name != "" {
		return account
	}
	return s.account()
}

// managesCertificate reports whether the server makes and renews its own certificate, in a Secret.
func (s *server) managesCertificate() bool {
	return s.flags().value("tls-secret") != "" && s.flags().value("tls-cert-file") == ""
}

// rollingOut reports whether pods of an older revision may still be answering.
func (s *server) rollingOut() bool {
	d := s.deployment
	return d != nil && (d.Status.ObservedGeneration < d.Generation || d.Status.UpdatedReplicas < d.Status.Replicas)
}

// isReplacing reports whether a rollout may fix this pod: the new pods have another image, arguments or memory limit.
func (s *server) isReplacing(pod *corev1.Pod) bool {
	next := s.container()
	return s.rollingOut() && !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return c.Image == next.Image && slices.Equal(c.Args, next.Args) &&
			c.Resources.Limits.Memory().Equal(*next.Resources.Limits.Memory())
	})
}

// replicas returns the desired number of pods. A rollout does not change it.
func (s *server) replicas() int {
	if s.deployment == nil || s.deployment.Spec.Replicas == nil {
		return len(s.pods)
	}
	return int(*s.deployment.Spec.Replicas)
}

func (s *server) readyPods() (n int) {
	for i := range s.pods {
		if isReady(&s.pods[i]) {
			n++
		}
	}
	return n
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func isTerminatingOrDone(pod corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed ||
		pod.Status.Phase == corev1.PodSucceeded
}

// workloadOf returns a pod's controller, or its Deployment. A pod with no controller is its own workload.
func workloadOf(pod *corev1.Pod) (kind, name string) {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return "Pod", pod.Name
	}
	hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	if name, found := strings.CutSuffix(owner.Name, "-"+hash); found && owner.Kind == "ReplicaSet" {
		return "Deployment", name
	}
	return owner.Kind, owner.Name
}

// flags is a command line.
type flags []string

// nameOf returns "name" for "--name=value". It is empty if the argument is not a long flag.
func nameOf(arg string) string {
	if name, isFlag := strings.CutPrefix(arg, "--"); isFlag {
		name, _, _ = strings.Cut(name, "=")
		return strings.ReplaceAll(name, "_", "-")
	}
	return ""
}

// joined writes "--name value" as "--name=value".
func (f flags) joined() (joined flags) {
	for _, arg := range f {
		last := len(joined) - 1
		lastNeedsValue := last >= 0 && nameOf(joined[last]) != "" && !strings.Contains(joined[last], "=")
		if lastNeedsValue && !strings.HasPrefix(arg, "-") {
			joined[last] += "=" + arg
		} else {
			joined = append(joined, arg)
		}
	}
	return joined
}

// value returns the last value that a flag is given. A flag with no value, such as --name, gives "true".
func (f flags) value(name string) string {
	for _, arg := range slices.Backward(f.joined()) {
		if nameOf(arg) == name {
			if _, value, found := strings.Cut(arg, "="); found {
				return value
			}
			return "true"
		}
	}
	return ""
}

func (f flags) isOn(name string) bool {
	on, _ := strconv.ParseBool(f.value(name)) // The server refuses any other value.
	return on
}

// coverage is which nodes, or which pods, have metrics.
type coverage struct {
	// read is true if there is a report. If the server gives none, the doctor makes one by comparing lists. That report
	// has one gap, with no reason.
	read bool
	reason.Report
	// failure is the server's error. The user's lack of permission does not count as one.
	failure error
}

func (c coverage) givesReasons() bool { return c.Kind == reason.ReportKind }

func (c coverage) total() int {
	total := c.Served
	for _, gap := range c.Gaps {
		total += gap.Count
	}
	return total
}

// autoscaler is an HPA, with the pods that its target selects and their gaps, if those were read.
type autoscaler struct {
	*autoscalingv2.HorizontalPodAutoscaler
	pods []corev1.Pod
	gaps []reason.Gap
}

func (a autoscaler) String() string { return a.Namespace + "/" + a.Name }

func (a autoscaler) condition(
	kind autoscalingv2.HorizontalPodAutoscalerConditionType,
) autoscalingv2.HorizontalPodAutoscalerCondition {
	for _, c := range a.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return autoscalingv2.HorizontalPodAutoscalerCondition{}
}

// works reports whether the HPA is active. It is also true if someone has scaled the target to zero.
func (a autoscaler) works() bool {
	active := a.condition(autoscalingv2.ScalingActive)
	return active.Status == corev1.ConditionTrue || active.Reason == "ScalingDisabled"
}
