package doctor

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

const (
	secondsPerMonth = 30 * 24 * 3600
	// costlyGigabytes is the monthly traffic between zones above which the doctor warns.
	costlyGigabytes = 100
	// minTrafficSeconds is the shortest time over which traffic is judged. The first scrapes all come at once.
	minTrafficSeconds = 60

	addressTypesFlag = "kubelet-preferred-address-types"
	everyAddressType = "InternalIP,ExternalIP,Hostname,InternalDNS,ExternalDNS"
)

// gap returns the zero Gap if there is none for that reason.
func (c coverage) gap(code string) reason.Gap {
	if i := slices.IndexFunc(c.Gaps, func(gap reason.Gap) bool { return gap.Reason == code }); i >= 0 {
		return c.Gaps[i]
	}
	return reason.Gap{}
}

func (f *facts) nodeGaps() []finding {
	return f.gaps(checkNodes, "node", f.nodes, func(found *finding, gap reason.Gap) {
		if f.nodes.Served == 0 {
			found.Status = fault
		}
		if gap.Reason == "" && len(f.server.pods) > 0 {
			if why, line := reasonInLog(f.server.logs[f.server.pods[0].Name]); why != reason.None {
				found.Reason, found.Cause, found.symptom = why.String(), why.Cause()+". Its log says: "+line, gapOf(why)
				gap.Reason, gap.Advice = why.String(), why.Advice()
			}
		}
		found.remedy = f.fixFor(gap)
	})
}

func (f *facts) podGaps() []finding {
	return f.gaps(checkPods, "pod", f.pods, func(found *finding, gap reason.Gap) {
		// A node's finding explains the pods' gap only if all the pods are on nodes that have the same reason.
		nodes := f.nodes.gap(gap.Reason)
		if nodes.Count > 0 && slices.ContainsFunc(gap.Examples, func(pod reason.Example) bool {
			return pod.Node != "" &&
				!slices.ContainsFunc(nodes.Examples, func(node reason.Example) bool { return node.Name == pod.Node })
		}) {
			found.symptom = ""
		}
		found.remedy = remedy{Fix: cmp.Or(gap.Advice, "see the server's log"), See: f.showLog()}
		if gap.Reason != "" && len(gap.Examples) > 0 {
			pod := gap.Examples[0]
			found.See = f.shell.kubectl("--namespace", pod.Namespace, "describe", "pod", pod.Name)
		}
	})
}

func (f *facts) gaps(subject check, noun string, c coverage, refine func(*finding, reason.Gap)) (all []finding) {
	if c.failure != nil {
		return []finding{{
			Check: subject, Status: fault, Summary: "The server does not list " + noun + "s", Cause: c.failure.Error(),
			remedy:  remedy{Fix: "unless it has only just started, see its log", See: f.showLog()},
			symptom: notAnswered, explains: []symptom{notAnswered, noValues}, temporary: true,
		}}
	}
	total := count(c.total(), noun)
	if c.Served > 0 || c.read && len(c.Gaps) == 0 {
		all = append(all, passed(subject, fmt.Sprintf("Metrics for %d of %s", c.Served, total)))
		if c.givesReasons() {
			all[0].Summary += ", from metrics-server " + c.Version
		}
	}
	for _, gap := range c.Gaps {
		shows := cmp.Or(symptom(gap.Reason), noValues)
		found := finding{
			Check: subject, Status: fault, Summary: fmt.Sprintf("No current metrics for %d of %s", gap.Count, total),
			Reason: gap.Reason, Cause: gap.Cause, symptom: shows, explains: []symptom{shows, noValues},
			temporary: gap.Lasting == 0 || f.server.rollingOut(),
		}
		if gap.Lasting == 0 {
			found.Status = warning
		}
		for _, example := range gap.Examples {
			found.Objects = append(found.Objects, path.Join(example.Namespace, example.Name))
		}
		if len(gap.Examples) > 0 && gap.Examples[0].Detail != "" {
			found.Cause += " (" + gap.Examples[0].Name + ": " + gap.Examples[0].Detail + ")"
		}
		refine(&found, gap)
		all = append(all, found)
	}
	return all
}

// fixFor returns the remedy for a gap in nodes. It adapts the server's advice to the flags that the server has now.
func (f *facts) fixFor(gap reason.Gap) remedy {
	r := remedy{Fix: cmp.Or(gap.Advice, "see the server's log"), See: f.showLog()}
	present := f.server.flags()
	switch gap.Reason {
	case reason.CertificateNotTrusted.String():
		const sign = "have the cluster sign the kubelets' certificates " +
			"(serverTLSBootstrap: true, then approve the CSRs)"
		switch file := present.value("kubelet-certificate-authority"); {
		case file != "":
			return remedy{Fix: "decide whether to add their CA to " + file + ", which " +
				"--kubelet-certificate-authority names, or to give these kubelets certificates from a CA in it"}
		case present.isOn("kubelet-insecure-tls"):
			return remedy{Fix: "wait for the rollout: the new pods do not verify kubelets"}
		case f.nodes.Served > 0 && (gap.Count > 0 || !f.server.rollingOut()):
			return remedy{Fix: sign + ". Other kubelets are trusted, so do not turn verification off for all"}
		}
		return remedy{Fix: "decide whether to " + sign + ", or to trust their CA with " +
			"--kubelet-certificate-authority. Without verification, an attacker on the network could " +
			"report false usage and steal the token. docs/kubelet-certificates.md has the steps for each choice"}
	case reason.NoAddress.String():
		if present.value(addressTypesFlag) != everyAddressType {
			flag := "--" + addressTypesFlag + "=" + everyAddressType
			return f.reconfigure("set " + flag)
		}
	case reason.NoServingCertificate.String():
		r.See = f.shell.kubectl("get", "csr", "--field-selector", kubeletServing)
		return r
	case "", reason.OutOfResources.String(), reason.NoCredentials.String(), reason.NoKubeletToken.String(),
		reason.InternalError.String(), reason.ControlPlaneUnavailable.String(), reason.StaleInventory.String():
		return r
	}
	if len(gap.Examples) > 0 {
		r.See = f.shell.kubectl("describe", "node", gap.Examples[0].Name)
	}
	return r
}

// unseenInstall fails a check after an install if an older server still answers, or if no node has metrics.
func (f *facts) unseenInstall() []finding {
	if !f.afterInstall || !f.api(mainAPI).answers() || f.nodes.givesReasons() && f.nodes.Served > 0 {
		return nil
	}
	found := finding{
		Check: checkServer, Status: fault, Summary: "The installed server has not been seen to serve a node",
		Cause: "no node has metrics", symptom: noValues, temporary: true,
		remedy: remedy{Fix: "see its log", See: f.showLog()},
	}
	if !f.nodes.givesReasons() {
		found.Cause = "another server answers, or this user may not read the nodes' metrics"
		found.remedy =
			remedy{Fix: "see whether its rollout has ended", See: f.kubectl("get", "deployments")}
	}
	return []finding{found}
}

func (f *facts) zoneTraffic() []finding {
	traffic := f.nodes.Summaries
	if traffic == nil || traffic.Seconds < minTrafficSeconds {
		return nil
	}
	monthly := float64(traffic.Bytes) / 1e9 / float64(traffic.Seconds) * secondsPerMonth
	if monthly <= costlyGigabytes {
		return nil
	}
	found := finding{
		Check: checkTraffic, Status: warning, Summary: "Heavy traffic between zones",
		Cause: fmt.Sprintf("about %.0f GB a month cross zones from kubelets to each replica, which clouds charge for",
			monthly),
		remedy: f.reconfigure("unless that traffic is free, remove --kubelet-source"),
	}
	if traffic.ForExtras {
		found.remedy = remedy{Fix: "decide whether ephemeral storage and custom and external metrics are worth that: " +
			"they need every node's full Summary"}
	}
	return []finding{found}
}
