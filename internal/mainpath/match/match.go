// Package match compares a kubelet's response with the pods that the inventory has on its node.
//
// It decides which pod each sample belongs to. The Summary says so itself, with a UID. /metrics/resource has only
// names, and a StatefulSet gives a new pod the name of an old one, which the kubelet may still report
// (kubernetes/kubernetes#137942). So a sample gets its pod's UID here, and is dropped if it may be an earlier pod's.
//
// [Findings] say what else the comparison shows. The scraper chooses its next request by them.
package match

import (
	"cmp"
	"slices"
	"strings"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// Findings is what a response has, compared with what the inventory expects.
type Findings struct {
	// HasNodeUsage is whether there are CPU and memory for the node itself.
	HasNodeUsage bool
	// HasPodUsage is whether there are both for any of the node's containers, or none are to be expected.
	HasPodUsage bool
	// HasOwnPod is whether any sample is of a pod on this node.
	HasOwnPod bool
	// HasOnlyOtherPods is whether the response lists pods, but none of those that run on this node.
	HasOnlyOtherPods bool
	// IsFromOtherNode is whether a Summary came from another node's kubelet.
	IsFromOtherNode bool
	// HasSharedName is whether a pod's name also stands for an earlier pod or container, so that names are not enough.
	HasSharedName bool
}

// Report gives the samples of a node's response their pods' UIDs and start times, and sorts them.
func Report(inv *inventory.Inventory, node *inventory.Node, report *sample.Report, now sample.Instant) Findings {
	var found Findings
	// The first list of pods may end during this call. Samples without a pod are dropped only if it had ended before.
	synced := inv.Synced()
	report.Sort()
	hasAnyContainer := false
	var newest sample.Time
	for i := range report.Samples {
		if s := &report.Samples[i]; s.HasUsage() {
			newest = max(newest, s.Time)
			found.HasNodeUsage = found.HasNodeUsage || s.Kind == sample.Node
			hasAnyContainer = hasAnyContainer || s.Kind == sample.Container
		}
	}

	expectsPods := false
	for pod := range inv.Pods(inventory.PodQuery{Node: node.Name}) {
		// A kubelet takes up to a period to sample a new container.
		expectsPods = expectsPods || len(pod.Running) > 0 && pod.Running[0].Seen < now.Add(-sample.Period)
		samples := samplesNamed(pod.Key, report.Samples)
		for i := range samples {
			found.matchSample(&samples[i], pod, newest, now)
		}
	}
	if synced {
		report.Samples = slices.DeleteFunc(report.Samples, hasNoPod)
	}

	if !expectsPods && (hasAnyContainer || !report.ListsPods) {
		found.HasPodUsage = true
	}
	found.HasOnlyOtherPods = expectsPods && report.ListsPods && !found.HasOwnPod
	// A virtual cluster's kubelet gives its host's name (rancher/k3k#163). So a name that no node has is not enough.
	if name := report.OtherNode; name != "" {
		found.IsFromOtherNode = inv.Node(name) != nil ||
			!IsSameHost(name, node.Name) && (found.HasOnlyOtherPods || !synced)
	}
	return found
}

// samplesNamed returns the part of the sorted samples that has a pod's namespace and name.
func samplesNamed(pod sample.Hash, samples []sample.Sample) []sample.Sample {
	first, _ := slices.BinarySearchFunc(samples, pod,
		func(s sample.Sample, pod sample.Hash) int { return cmp.Compare(s.Key.Pod, pod) })
	end := first
	for end < len(samples) && samples[end].Key.Pod == pod {
		end++
	}
	return samples[first:end]
}

func hasNoPod(s sample.Sample) bool { return s.Kind == sample.Container && s.Key.UID == 0 }

// matchSample takes a sample that has the pod's name. newest is the latest time in the response.
func (f *Findings) matchSample(s *sample.Sample, pod *inventory.Pod, newest sample.Time, now sample.Instant) {
	for i := range pod.Running {
		if pod.Running[i].Key == s.Key.Container {
			s.StatusStart = pod.Running[i].Started
		}
	}
	if s.Key.UID == 0 {
		identify(s, pod, now)
	}
	if !pod.HasUID(s.Key.UID) {
		s.StatusStart = 0
		// A kubelet can list a pod for days after its last sample. Times alone tell that one from the live one.
		hasEnded := s.Time != 0 && newest.Sub(s.Time) > 2*sample.Period
		f.HasSharedName = f.HasSharedName || !hasEnded
		return
	}
	f.HasOwnPod = true
	f.HasPodUsage = f.HasPodUsage || s.HasUsage()
	f.HasSharedName = f.HasSharedName || s.Fault == reason.AmbiguousSample
}

// identify gives a sample the UID of the pod that has its name, unless it is of an earlier pod.
func identify(s *sample.Sample, pod *inventory.Pod, now sample.Instant) {
	earlierPodMayLinger := pod.ReusesName && now.Sub(pod.Seen) < inventory.DeletedPodLingers
	if earlierPodMayLinger && startedBefore(s, pod) {
		return
	}
	if earlierPodMayLinger && s.HasTwin {
		s.Fault = reason.AmbiguousSample
	}
	s.Key.UID = pod.KubeletUID()
}

// startedBefore reports whether a sample's container is older than the pod, and so cannot be in it.
func startedBefore(s *sample.Sample, pod *inventory.Pod) bool {
	if s.Start == 0 || s.Start.Seconds() >= pod.Started.Seconds() {
		return false
	}
	// The pod's own status can say the same: a mirror pod can be created again long after its containers.
	return s.StatusStart == 0 || s.StatusStart >= pod.Started
}

// IsSameHost compares two host names. It allows for case, and for a domain that only one of them has.
func IsSameHost(a, b string) bool {
	hostOfA, _, _ := strings.Cut(a, ".")
	hostOfB, _, _ := strings.Cut(b, ".")
	return strings.EqualFold(a, b) || strings.EqualFold(hostOfA, b) || strings.EqualFold(a, hostOfB)
}
