package inventory

import (
	"cmp"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/metricsserver/metrics-server/internal/common/podresources"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// Pod is the record of a pod.
type Pod struct {
	podFacts
	// Running holds the containers that run now, sorted by name.
	Running []Container
	// Waiting holds the containers whose status is Waiting. Such a container may be running all the same, and its
	// status may never be corrected, as with CreateContainerError (kubernetes/kubernetes#94557).
	Waiting []Container
	// Claims is kept only if Options.Claims is set.
	Claims []string
	// Seen is when we learned of this pod, or sample.LongAgo if it was in the first list.
	Seen sample.Instant
	// ReusesName is whether we knew an earlier pod of this name.
	ReusesName bool
}

// podFacts is the part of a pod's record that can be compared with ==.
type podFacts struct {
	Namespace Name
	Name      string
	Node      Name
	Labels    Labels
	// Resources is set only if a container is running or waiting.
	Resources unique.Handle[Resources]
	// Key is the hash of the namespace and the name.
	Key, UID sample.Hash
	// StaticUID is set for a mirror pod: it is the UID under which the kubelet reports its static pod.
	StaticUID sample.Hash
	// Started is the pod's status.startTime, or its creation time if it has none yet.
	Started sample.Time
	// RuntimeClass is the pod's spec.runtimeClassName, which may be empty.
	RuntimeClass Name
	HostNetwork  bool
	// Pending is whether the pod's phase is Pending.
	Pending bool
}

// Container is a container of a pod.
type Container struct {
	Name Name
	Key  sample.Hash
	// Started is zero unless the status says when the container started.
	Started sample.Time
	// Seen is when we learned that this instance runs, or that the container waits.
	Seen sample.Instant
}

// Position is a place in the order of lists.
type Position struct{ Namespace, Name string }

// Position returns the pod's place in lists.
func (p *Pod) Position() Position { return Position{p.Namespace.Value(), p.Name} }

// HasUID reports whether the kubelet may know the pod by that UID.
func (p *Pod) HasUID(uid sample.Hash) bool { return uid != 0 && (uid == p.UID || uid == p.StaticUID) }

// KubeletUID returns the UID under which a kubelet reports the pod.
func (p *Pod) KubeletUID() sample.Hash { return cmp.Or(p.StaticUID, p.UID) }

// Compare orders by namespace, then name.
func (p Position) Compare(other Position) int {
	if p.Namespace != other.Namespace {
		return strings.Compare(p.Namespace, other.Namespace)
	}
	return strings.Compare(p.Name, other.Name)
}

// podRecord makes the record of a pod. Every field that it reads must be in podMask.
func (inv *Inventory) podRecord(pod *corev1.Pod) *Pod {
	record := &Pod{podFacts: podFacts{
		Namespace:    unique.Make(pod.Namespace),
		Name:         pod.Name,
		Node:         unique.Make(pod.Spec.NodeName),
		Key:          sample.HashNamespaced(sample.HashOf(pod.Namespace), sample.HashOf(pod.Name)),
		UID:          sample.HashOf(string(pod.UID)),
		StaticUID:    sample.HashOf(pod.Annotations[corev1.MirrorPodAnnotationKey]),
		Started:      sample.TimeOf(pod.CreationTimestamp.Time),
		HostNetwork:  pod.Spec.HostNetwork,
		RuntimeClass: unique.Make(ptr.Deref(pod.Spec.RuntimeClassName, "")),
		Pending:      pod.Status.Phase == corev1.PodPending,
	}}
	if pod.Status.StartTime != nil {
		record.Started = sample.TimeOf(pod.Status.StartTime.Time)
	}
	phase := pod.Status.Phase
	if phase != corev1.PodSucceeded && phase != corev1.PodFailed && pod.Spec.NodeName != "" {
		record.Running = runningContainers(pod, &pod.Status, phase == corev1.PodRunning)
		record.Waiting = waitingContainers(pod)
	}
	if record.Pending && record.StaticUID != 0 && len(record.Running) == 0 {
		// The kubelet runs a static pod even if it never writes the status of the mirror pod.
		record.Running = runningContainers(pod, &corev1.PodStatus{}, true)
		record.Waiting = nil
	}
	if len(record.Running) == 0 && len(record.Waiting) == 0 {
		// It is never served, so its labels would only take memory.
		record.Labels = LabelsOf(nil)
		return record
	}
	record.Labels, record.Resources = LabelsOf(pod.Labels), unique.Make(resourcesOf(pod))
	if inv.options.Claims {
		record.Claims = claimsOf(pod)
	}
	return record
}

func runningContainers(pod *corev1.Pod, status *corev1.PodStatus, hasStarted bool) []Container {
	running := make([]Container, 0, len(pod.Spec.Containers))
	// A container that should run but has no status counts as running. Its pod is then withheld if that container has
	// no value, and is not served without it.
	consider := func(name string, statuses []corev1.ContainerStatus, shouldRun bool) {
		container := Container{Name: unique.Make(name), Key: sample.HashOf(name)}
		for i := range statuses {
			switch state := &statuses[i].State; {
			case statuses[i].Name != name:
			case state.Running != nil:
				shouldRun, container.Started = true, sample.TimeOf(state.Running.StartedAt.Time)
			case state.Waiting != nil, state.Terminated != nil:
				shouldRun = false
			}
		}
		if shouldRun {
			running = append(running, container)
		}
	}
	for i := range pod.Spec.Containers {
		consider(pod.Spec.Containers[i].Name, status.ContainerStatuses, hasStarted)
	}
	for i := range pod.Spec.InitContainers {
		c := &pod.Spec.InitContainers[i]
		consider(c.Name, status.InitContainerStatuses, hasStarted && podresources.IsSidecar(c))
	}
	for i := range status.EphemeralContainerStatuses {
		consider(status.EphemeralContainerStatuses[i].Name, status.EphemeralContainerStatuses, false)
	}
	slices.SortFunc(running, func(a, b Container) int { return strings.Compare(a.Name.Value(), b.Name.Value()) })
	return running
}

func waitingContainers(pod *corev1.Pod) (waiting []Container) {
	lists := [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses}
	for _, statuses := range lists {
		for i := range statuses {
			if status := &statuses[i]; status.State.Waiting != nil && status.State.Running == nil {
				waiting = append(waiting, Container{Name: unique.Make(status.Name), Key: sample.HashOf(status.Name)})
			}
		}
	}
	return waiting
}

func claimsOf(pod *corev1.Pod) (claims []string) {
	for i := range pod.Spec.Volumes {
		switch volume := &pod.Spec.Volumes[i]; {
		case volume.PersistentVolumeClaim != nil:
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			claims = append(claims, pod.Name+"-"+volume.Name)
		}
	}
	return claims
}

// setSeen sets when we first saw the pod and each of its containers. If they are in the old record of the same pod,
// they keep the time from there. old may be nil.
func (p *Pod) setSeen(old *Pod, now sample.Instant) {
	if old == nil || old.UID != p.UID {
		old = &Pod{Seen: now, ReusesName: p.ReusesName}
	}
	p.Seen, p.ReusesName = old.Seen, old.ReusesName
	setContainersSeen(p.Running, old.Running, now)
	setContainersSeen(p.Waiting, old.Waiting, now)
}

func setContainersSeen(containers, known []Container, now sample.Instant) {
	for i := range containers {
		c := &containers[i]
		c.Seen = now
		for _, before := range known {
			if before.Name == c.Name && before.Started == c.Started {
				c.Seen = before.Seen
			}
		}
	}
}

func (p *Pod) equal(other *Pod) bool {
	return p.podFacts == other.podFacts && slices.Equal(p.Running, other.Running) &&
		slices.Equal(p.Waiting, other.Waiting) && slices.Equal(p.Claims, other.Claims)
}

// Pod returns the pod at a position, or nil.
func (inv *Inventory) Pod(at Position) *Pod {
	inv.podsMu.RLock()
	defer inv.podsMu.RUnlock()
	return inv.pods.get(at)
}

// SetPod adds or updates a pod. The watch calls it for each such event.
func (inv *Inventory) SetPod(pod *corev1.Pod) { inv.putPod(inv.podRecord(pod)) }

func (inv *Inventory) putPod(pod *Pod) {
	now := sample.LongAgo
	if inv.podsSynced.Load() {
		now = sample.Now()
	}
	inv.podsMu.Lock()
	old := inv.pods.get(pod.Position())
	pod.ReusesName = old != nil || inv.deleted.has(pod.Key)
	pod.setSeen(old, now)
	changed := old == nil || !pod.equal(old)
	if changed {
		inv.pods.put(old, pod)
	}
	inv.podsMu.Unlock()
	if changed {
		inv.announcePod(pod.Namespace.Value(), pod.Name)
	}
}

// DeletePod removes a pod, if it is known.
func (inv *Inventory) DeletePod(namespace, name string) {
	inv.podsMu.Lock()
	if old := inv.pods.get(Position{namespace, name}); old != nil {
		inv.pods.remove(old)
		inv.deleted.add(old.Key, sample.Now())
	}
	inv.podsMu.Unlock()
	inv.announcePod(namespace, name)
}

func (inv *Inventory) announcePod(namespace, name string) {
	for _, listener := range inv.podListeners {
		listener(namespace, name)
	}
}

// ReplacePods replaces all pods with those of a list. If the list fails, nothing changes.
func (inv *Inventory) ReplacePods(list Lister[corev1.Pod]) error {
	var listed podList
	err := list(func(pod *corev1.Pod) { listed = append(listed, inv.podRecord(pod)) })
	if err != nil {
		return err
	}
	slices.SortFunc(listed, func(a, b *Pod) int { return a.Position().Compare(b.Position()) })
	for pod := range inv.Pods(PodQuery{}) {
		if _, found := listed.find(pod.Position()); !found {
			inv.DeletePod(pod.Namespace.Value(), pod.Name)
		}
	}
	for _, pod := range listed {
		inv.putPod(pod)
	}
	inv.podsSynced.Store(true)
	return nil
}
