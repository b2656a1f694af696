package inventory

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func runningPod(at Position, node string, set map[string]string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: at.Namespace, Name: at.Name, Labels: set},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "app"}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning},
	}
}

func TestQueriesAgreeWithAPlainScanUnderChurn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(prefix string, n int) string { return fmt.Sprint(prefix, random.IntN(n)) }
	selectors := []string{
		"", "app=a1", "app==a2,tier=t0", "app in (a1,a3)", "app in (a0,a1,a2,a3,a4,a5),tier", "app!=a1",
		"!tier", "tier=", "app=none",
	}
	inv, model := New(Options{}), map[Position]*corev1.Pod{}
	listPods(inv)

	for round := range 6000 {
		at := Position{pick("ns", 3), pick("pod", 700)}
		switch {
		case round%2000 == 1999:
			// A new list, as after a long outage, in which a third of the pods are gone.
			maps.DeleteFunc(model, func(at Position, _ *corev1.Pod) bool { return at.Name[len(at.Name)-1]%3 == 0 })
			listPods(inv, slices.Collect(maps.Values(model))...)
		case random.IntN(6) == 0:
			delete(model, at)
			inv.DeletePod(at.Namespace, at.Name)
		default:
			set := []map[string]string{
				nil, {"app": pick("a", 8), "tier": pick("t", 2)}, {"app": pick("a", 8), "tier": ""},
			}[random.IntN(3)]
			model[at] = runningPod(at, pick("n", 3), set)
			inv.SetPod(model[at])
		}
		if round%20 != 19 {
			continue
		}
		selector, err := labels.Parse(selectors[random.IntN(len(selectors))])
		if err != nil {
			t.Fatal(err)
		}
		sometimes := func(value string) string { return []string{value, "", ""}[random.IntN(3)] }
		query := PodQuery{
			Namespace: sometimes(pick("ns", 4)), Name: sometimes(sometimes(at.Name)),
			Node: sometimes(pick("n", 3)), Labels: selector,
		}
		query.After = []Position{at, {}}[random.IntN(2)]
		var got []Position
		for pod := range inv.Pods(query) {
			got = append(got, pod.Position())
		}
		if want := scan(model, query); !slices.Equal(got, want) {
			t.Fatalf("round %d, query %+v: got %d pods, want %d", round, query, len(got), len(want))
		}
	}

	listPods(inv)
	if len(inv.pods.namespaces)+len(inv.pods.byNode) != 0 {
		t.Errorf("with no pods left, the index holds %+v", inv.pods)
	}
}

func scan(pods map[Position]*corev1.Pod, q PodQuery) (found []Position) {
	fits := func(wanted, value string) bool { return wanted == "" || wanted == value }
	for at, pod := range pods {
		if fits(q.Namespace, at.Namespace) && fits(q.Name, at.Name) && fits(q.Node, pod.Spec.NodeName) &&
			q.Labels.Matches(labels.Set(pod.Labels)) && at.Compare(q.After) > 0 {
			found = append(found, at)
		}
	}
	slices.SortFunc(found, Position.Compare)
	return found
}

func TestOnlyChangesThatMatterAreAnnounced(t *testing.T) {
	inv, announced, pod := New(Options{}), 0, recordedPod(t)
	inv.OnPod(func(string, string) { announced++ })
	listPods(inv, &pod)
	pod.Annotations["note"], pod.Status.Conditions = "changed", nil
	inv.SetPod(&pod)
	pod.Labels["tier"] = "changed"
	inv.SetPod(&pod)
	if announced != 2 {
		t.Errorf("got %d announcements, want those of the first list and the new label", announced)
	}
}

// meddling is a selector that does something whenever it is asked.
type meddling struct {
	labels.Selector
	do func()
}

func (m meddling) Matches(labels.Labels) bool {
	m.do()
	return false
}

func TestMatchingHoldsNoLockAndEndsWithItsRequest(t *testing.T) {
	inv := New(Options{})
	for i := range 10 * batchSize {
		inv.SetPod(runningPod(Position{"ns", fmt.Sprint("pod", i)}, "n", map[string]string{"number": fmt.Sprint(i)}))
	}
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	asked := 0
	for range inv.Pods(PodQuery{Done: ctx.Done(), Labels: meddling{labels.Everything(), func() {
		if !inv.podsMu.TryLock() {
			t.Fatal("a selector is matched under the lock")
		}
		inv.podsMu.Unlock()
		asked++
		hangUp()
	}}}) {
		t.Error("a pod was selected")
	}
	if asked == 0 || asked > batchSize {
		t.Errorf("%d pods were matched", asked)
	}
}

func TestAPodThatCannotHaveMetricsKeepsNoLabels(t *testing.T) {
	pending, ended := recordedPod(t), recordedPod(t)
	pending.Status = corev1.PodStatus{Phase: corev1.PodPending}
	for i := range ended.Status.ContainerStatuses {
		ended.Status.ContainerStatuses[i].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	}
	for _, pod := range []*corev1.Pod{&pending, &ended} {
		if size := New(Options{}).podRecord(pod).Labels.Size(); size > 0 || len(pod.Labels) == 0 {
			t.Errorf("of the labels %v, %d bytes are kept", pod.Labels, size)
		}
	}
}

// listPods gives the inventory a complete list of pods, and no nodes.
func listPods(inv *Inventory, pods ...*corev1.Pod) {
	// These lists cannot fail.
	_ = inv.ReplaceNodes(func(func(*corev1.Node)) error { return nil })
	_ = inv.ReplacePods(func(add func(*corev1.Pod)) error {
		for _, pod := range pods {
			add(pod)
		}
		return nil
	})
}
