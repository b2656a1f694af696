package doctor

import (
	"fmt"
	"slices"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

type status string

const (
	ok      status = "ok"
	warning status = "warning"
	fault   status = "fault"
	// unchecked is for a check that could not be made. It does not count as a fault.
	unchecked status = "unchecked"
)

// check names a subject in the JSON output.
type check string

const (
	checkCluster      check = "cluster"
	checkInstall      check = "install"
	checkAPIServices  check = "apiservices"
	checkServer       check = "server"
	checkPermissions  check = "permissions"
	checkNodes        check = "nodes"
	checkPods         check = "pods"
	checkCertificates check = "certificates"
	checkAutoscalers  check = "autoscalers"
	checkTraffic      check = "traffic"
)

// symptom is something that a finding shows, and that an earlier one may explain.
type symptom string

const (
	noPods      symptom = "no pods"
	podUnready  symptom = "a pod is unready"
	podCrashes  symptom = "a pod crashes"
	notRouted   symptom = "requests do not reach the pods"
	notTrusted  symptom = "the server's certificate is not trusted"
	notAnswered symptom = "the server does not answer"
	// noValues is the last effect of most faults.
	noValues symptom = "values are missing"
)

// gapOf is the symptom of objects that lack metrics for a reason.
func gapOf(why reason.Reason) symptom { return symptom(why.String()) }

// noProvider is the symptom of an HPA that needs an API group which no server provides.
func noProvider(group string) symptom { return symptom(group) }

// outage returns the symptoms of a server that cannot work at all, with any others that are given.
func outage(more ...symptom) []symptom { return append(more, podUnready, notRouted, notAnswered) }

type finding struct {
	Check   check  `json:"check"`
	Status  status `json:"status"`
	Summary string `json:"summary"`
	// Reason is one of the server's reason codes, if one applies.
	Reason  string   `json:"reason,omitempty"`
	Objects []string `json:"objects,omitempty"`
	Cause   string   `json:"cause,omitempty"`
	// Details has one line for each object, where a decision needs more than its name.
	Details []string `json:"details,omitempty"`
	// Effects are the findings that follow from this one. They have no fix of their own.
	Effects []finding `json:"effects,omitempty"`
	remedy

	// symptom lets an earlier finding explain this one. explains has the symptoms that this one can cause.
	symptom  symptom
	explains []symptom
	// temporary is set for a fault that may end by itself, such as one that a healthy server shows while it starts.
	temporary bool
}

type remedy struct {
	// Fix says what to do, or what to decide.
	Fix string `json:"fix,omitempty"`
	// Command applies the fix when it is pasted. Only reapply sets it.
	Command string `json:"command,omitempty"`
	// See is a command that only shows more.
	See string `json:"see,omitempty"`
}

// Diagnosis is the result of one look at a cluster.
type Diagnosis struct {
	// Healthy is true if some node or pod has metrics, and there is no fault.
	Healthy  bool      `json:"healthy"`
	Findings []finding `json:"findings"`
	// Final is true if there is a fault that waiting will not fix.
	Final bool `json:"-"`
	// Nodes and Pods are zero unless this project's server has answered.
	Nodes, Pods Count `json:"-"`
}

// Count says how many objects have metrics.
type Count struct{ Served, Total int }

func (d Diagnosis) hasFault() bool {
	return slices.ContainsFunc(d.Findings, func(f finding) bool { return f.Status == fault })
}

func diagnose(f *facts) (d Diagnosis) {
	if f.unreachable != nil {
		return Diagnosis{Findings: []finding{{
			Check: checkCluster, Status: fault, Summary: "The cluster cannot be read", Cause: f.unreachable.Error(),
			remedy: remedy{
				Fix: "check the kubeconfig, its context and its credentials", See: f.shell.kubectl("cluster-info"),
			},
		}}}
	}
	// Causes come before their effects.
	for _, rule := range []func() []finding{
		f.installation, f.missingObjects, f.deniedPermissions, f.pendingCSRs, f.missingPods, f.unreadyPods,
		f.routing, f.missingAPIs, f.wrongCABundle, f.unavailableAPIs, f.nodeGaps, f.podGaps, f.unseenInstall,
		f.autoscalers, f.expiry, f.skippedVerification, f.exposedToken, f.takenAPIs, f.zoneTraffic,
	} {
		for _, found := range rule() {
			d.add(found)
		}
	}
	d.Findings = append(d.Findings, f.unchecked...)
	seen := f.nodes.Served+f.pods.Served > 0
	d.Healthy = seen && !d.hasFault()
	if !seen && !d.hasFault() {
		d.add(finding{
			Check: checkCluster, Status: unchecked, Summary: "No values were seen",
			Cause:  "there are no metrics among the nodes and pods that this user may list",
			remedy: remedy{Fix: "run the doctor as a user who may list the nodes or pods of " + metricsGroup},
		})
	}
	// What needs attention comes last, where a terminal shows it.
	order := []status{ok, unchecked, warning, fault}
	slices.SortStableFunc(d.Findings, func(a, b finding) int {
		return slices.Index(order, a.Status) - slices.Index(order, b.Status)
	})
	d.Final = slices.ContainsFunc(d.Findings, func(f finding) bool { return f.Status == fault && !f.temporary })
	if f.nodes.givesReasons() {
		d.Nodes, d.Pods = Count{f.nodes.Served, f.nodes.total()}, Count{f.pods.Served, f.pods.total()}
	}
	return d
}

// add appends a finding, or makes it an effect of the first finding that explains it. A cause of a fault becomes a
// fault too, and also explains everything that its effect explains.
func (d *Diagnosis) add(found finding) {
	at := slices.IndexFunc(d.Findings, func(f finding) bool { return slices.Contains(f.explains, found.symptom) })
	if at < 0 {
		d.Findings = append(d.Findings, found)
		return
	}
	cause := &d.Findings[at]
	found.remedy = remedy{}
	cause.Effects = append(cause.Effects, found)
	cause.explains = slices.Concat(cause.explains, found.explains)
	if found.Status == fault && cause.Status != fault {
		cause.Status, cause.temporary = fault, found.temporary
	}
}

func passed(c check, summary string) finding { return finding{Check: c, Status: ok, Summary: summary} }

// count returns "1 node" or "2 nodes".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
