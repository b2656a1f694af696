// Package reason lists the reasons why a value can be missing. Errors, warnings, logs and metrics all use this list.
//
// Each reason has a code, a cause and advice. The code, such as "kubelet_unreachable", never changes. The cause says
// what happened, and the advice what to do. A detail, such as the text of an error, comes from outside, and so must go
// through [Printable].
package reason

import "iter"

// Reason says why a value is withheld. The zero value, None, means it is not.
type Reason uint8

// The codes of these reasons are metric labels, and so part of the public surface.
const (
	None Reason = iota
	WaitingForScrape
	WaitingForSecondSample
	NotRunning
	OutsideSelector
	NodeUnknown
	NoAddress
	KubeletUnreachable
	KubeletTimeout
	CertificateNotTrusted
	ReachedSelf
	Unauthorized
	Forbidden
	KubeletError
	BadReply
	ReplyTooLarge
	WrongNode
	NotReported
	RuntimeReportsNothing
	InvalidSample
	AmbiguousSample
	StaleSample
	UnreliableCounter
	NoFullSummary
	HostNetwork
	NotMounted
	NoServingCertificate
	ZeroCPUCounter
	ZeroWorkingSet
	ConflictingSample
	InternalError
	StaleInventory
	OutOfResources
	NoCredentials
	ControlPlaneUnavailable
	PressureOff
	NoKubeletToken
	UnstableCounter
	SandboxedRuntime
	NoCPULimit
	NoThrottlingStats
	NoVolumeStats
	UnstableClock

	// Count is the length of an array indexed by Reason.
	Count
)

type wording struct{ code, cause, advice string }

// wordings are the same for all flags. So advice must be true whether or not a flag that it names is set. Advice that
// depends on the flags belongs in the warnings at start, or in the doctor.
var wordings = [Count]wording{
	None: {code: "none"},
	WaitingForScrape: {"waiting_for_scrape", "waiting for the kubelet's first response",
		"try again in a few seconds"},
	WaitingForSecondSample: {"waiting_for_second_sample", "waiting for a second sample, since a CPU rate needs two",
		"try again after the next scrape"},
	NotRunning: {"not_running", "the pod is not running",
		"only pods with a running container have metrics"},
	OutsideSelector: {"outside_selector", "the node does not match --node-selector",
		"change the node's labels or the selector"},
	NodeUnknown: {"node_unknown", "the pod's node does not exist",
		"the pod will be deleted unless its node registers again"},
	NoAddress: {"no_address", "the node has no address of a preferred type",
		"add one of its address types to --kubelet-preferred-address-types"},
	KubeletUnreachable: {"kubelet_unreachable", "the kubelet is unreachable",
		"check that it runs, that its port is open to metrics-server, " +
			"and that --kubelet-preferred-address-types picks a reachable address"},
	KubeletTimeout: {"kubelet_timeout", "the kubelet's response timed out",
		"check the load on the node and its container runtime, or raise --kubelet-request-timeout"},
	CertificateNotTrusted: {"certificate_not_trusted",
		"the kubelet's certificate is not trusted (self-signed, expired, or for another name)",
		"set serverTLSBootstrap: true on the kubelet and approve its request, " +
			"or put its CA in the file of --kubelet-certificate-authority; " +
			"--kubelet-insecure-tls skips the check, which is less safe"},
	ReachedSelf: {"reached_self",
		"metrics-server reached itself instead of the kubelet, since both use the same address and port",
		"give metrics-server another port with --secure-port"},
	Unauthorized: {"unauthorized", "the kubelet rejected metrics-server's credentials as unauthorized",
		"turn on the kubelet's webhook authentication, " +
			"or check that --kubelet-client-certificate names a certificate that the kubelet trusts"},
	Forbidden: {"forbidden", "the kubelet answered forbidden",
		"grant get on nodes/stats and nodes/metrics to the account that metrics-server uses for kubelets"},
	KubeletError: {"kubelet_error", "the kubelet answered with an error",
		"see the logs of the kubelet and its container runtime"},
	BadReply: {"bad_reply", "the kubelet's response is malformed",
		"check that the address and port belong to a kubelet"},
	ReplyTooLarge: {"reply_too_large", "the kubelet's response is too large or nested too deeply",
		"check that the address and port belong to a kubelet"},
	WrongNode: {"wrong_node", "the kubelet of another node answered at this node's address",
		"correct the node's addresses, or delete the node if it is gone"},
	NotReported: {"not_reported", "the kubelet has not reported it",
		"unless it has only just started, see the logs of the kubelet and its container runtime"},
	RuntimeReportsNothing: {"runtime_reports_nothing", "the container runtime reports nothing but zeros",
		"check that the runtime and the kubelet use the same cgroup driver, and restart the runtime"},
	InvalidSample: {"invalid_sample", "the kubelet's sample is invalid",
		"if this continues, restart the kubelet"},
	AmbiguousSample: {"ambiguous_sample", "the kubelet reports two containers with this name, " +
		"and it is not clear which one runs",
		"remove the leftover container, or restart the kubelet"},
	StaleSample: {"stale_sample", "the kubelet has stopped taking samples of it",
		"restart the kubelet"},
	UnreliableCounter: {"unreliable_counter", "a Windows node's CPU counter is wrong, and its kubelet gave no rate",
		"see metrics-server's log for why it cannot read the Summary, which needs get on nodes/stats"},
	NoFullSummary: {"no_full_summary", "this metric needs the kubelet's full Summary, which fails or cannot be read",
		"grant metrics-server get on nodes/stats, and see the kubelet's logs"},
	HostNetwork: {"host_network", "the pod uses the host's network, and so has no traffic of its own",
		"use the node's network metrics"},
	NotMounted: {"not_mounted", "no running pod uses the claim",
		"only mounted volumes are measured"},
	NoServingCertificate: {"no_serving_certificate", "the kubelet has no serving certificate yet",
		"approve the node's CSR: find it with kubectl get csr, then kubectl certificate approve NAME"},
	ZeroCPUCounter: {"zero_cpu_counter", "the CPU counter is zero, which is impossible for a process that has run",
		"check that the container runtime reports CPU stats, with crictl stats on the node"},
	ZeroWorkingSet: {"zero_working_set", "the memory working set is zero, so memory stats are probably missing",
		"check that the memory cgroup is enabled, and that the container runtime reports memory stats"},
	ConflictingSample: {"conflicting_sample", "the CPU counter does not increase, but the kubelet's rate shows use",
		"restart the container runtime and the kubelet"},
	InternalError: {"internal_error", "a bug in metrics-server ended the node's scrape",
		"report it, with the stack from metrics-server's log"},
	StaleInventory: {"stale_inventory",
		"metrics-server cannot watch nodes and pods, so what it knows of them may be out of date",
		"check kube-apiserver and metrics-server's permissions; its log has the error"},
	OutOfResources: {"out_of_resources", "metrics-server itself ran out of file descriptors, memory or CPU time",
		"raise its limits; it needs one open file for each node"},
	NoCredentials: {"no_credentials", "metrics-server could not load its own credentials",
		"check its token file or credential plugin"},
	ControlPlaneUnavailable: {"control_plane_unavailable",
		"the kubelet cannot check metrics-server's credentials, because its request to kube-apiserver fails",
		"check kube-apiserver, and that nodes can reach it"},
	PressureOff: {"pressure_off", "PSI is off on the node: its kubelet reports no pressure stall information",
		"use cgroup v2, boot the node with psi=1, and before Kubernetes 1.34 turn on the kubelet's " +
			"feature gate KubeletPSI"},
	NoKubeletToken: {"no_kubelet_token",
		"metrics-server could not get a token of the ServiceAccount in --kubelet-service-account",
		"create that account, grant metrics-server create on its serviceaccounts/token, and check kube-apiserver"},
	UnstableCounter: {"unstable_counter",
		"many samples in a row gave no CPU rate, for example because the counter keeps resetting",
		"see whether the container keeps restarting; otherwise restart the container runtime and the kubelet"},
	SandboxedRuntime: {"sandboxed_runtime",
		"the runtime of the pod's RuntimeClass gives the kubelet no stats for containers",
		"upgrade or configure that runtime until crictl stats on the node shows them, or use another RuntimeClass"},
	NoCPULimit: {"no_cpu_limit", "no container has a CPU limit, so none can be throttled",
		"set a CPU limit, or scale on another metric"},
	NoThrottlingStats: {"no_throttling_stats", "the kubelet gives no throttling counters for the container",
		"these counters do not exist on Windows, with exclusive CPUs, with cpuCFSQuota: false, " +
			"or from some runtimes with PodAndContainerStatsFromCRI"},
	NoVolumeStats: {"no_volume_stats", "the kubelet gives no usage for the volume",
		"for a new volume, wait two minutes; hostPath volumes, block devices and some CSI drivers never give usage"},
	UnstableClock: {"unstable_clock",
		"the node's clock keeps jumping, so the time between two samples is not known",
		"correct the node's time synchronization, or let metrics-server read the Summary, which has a CPU rate"},
}

// String returns the reason's code, such as "kubelet_unreachable".
func (r Reason) String() string { return wordings[r].code }

// Cause says what happened. It names no address, so anyone may be shown it.
func (r Reason) Cause() string { return wordings[r].cause }

// Advice says what to do about it.
func (r Reason) Advice() string { return wordings[r].advice }

// Error is an error that has a reason.
type Error struct {
	Reason Reason
	Text   string
}

func (e *Error) Error() string { return e.Text }

// All yields every reason but None.
func All() iter.Seq[Reason] {
	return func(yield func(Reason) bool) {
		for r := None + 1; r < Count; r++ {
			if !yield(r) {
				return
			}
		}
	}
}
