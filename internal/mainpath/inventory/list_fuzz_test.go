package inventory

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"

	"github.com/metricsserver/metrics-server/internal/common/podresources"
	"github.com/metricsserver/metrics-server/test/harness/recordings"
)

func recordedPod(t testing.TB) (pod corev1.Pod) {
	t.Helper()
	if err := json.Unmarshal(recordings.Read("pod.json"), &pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

// randomPod sets every field, so that a field that podRecord reads and the pruner
// drops is noticed.
func randomPod(seed int64) (pod corev1.Pod) {
	randfill.NewWithSeed(seed).NilChance(0.2).NumElements(1, 2).MaxDepth(9).Fill(&pod)
	pod.Status.Phase, pod.Annotations = corev1.PodRunning, map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
	pod.Status.StartTime = new(metav1.Unix(1_800_000_000+seed, 0))
	pod.Spec.InitContainers = append(pod.Spec.InitContainers,
		corev1.Container{Name: "sidecar", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)},
		corev1.Container{Name: "init"})
	pod.Status.InitContainerStatuses = append(pod.Status.InitContainerStatuses,
		corev1.ContainerStatus{Name: "init", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}})
	pod.Spec.Volumes = append(pod.Spec.Volumes,
		corev1.Volume{Name: "v", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}})
	// The filler knows neither resource names nor quantities.
	amounts := func(millis int64) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(millis+seed, resource.DecimalSI)}
	}
	for c := range podresources.Containers(&pod) {
		c.Resources = corev1.ResourceRequirements{Requests: amounts(10), Limits: amounts(20)}
	}
	pod.Status.InitContainerStatuses = append(pod.Status.InitContainerStatuses,
		corev1.ContainerStatus{Name: "sidecar", Resources: &corev1.ResourceRequirements{Limits: amounts(30)}})
	pod.Spec.Overhead = amounts(5)
	if seed%2 == 0 {
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: amounts(100), Limits: amounts(200)}
		pod.Status.Resources = &corev1.ResourceRequirements{Limits: amounts(300)}
	}
	return pod
}

func marshal(t testing.TB, message interface{ Marshal() ([]byte, error) }) []byte {
	t.Helper()
	wire, err := message.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return wire
}

func envelope(t testing.TB, list []byte) []byte {
	t.Helper()
	return append([]byte(protobufMagic),
		marshal(t, &runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: "PodList"}, Raw: list})...)
}

func readPods(inv *Inventory, body []byte) (records []*Pod, meta metav1.ListMeta, err error) {
	meta, err = readList(bytes.NewReader(body), "PodList",
		pruning(podMask(inv.options.Claims), (*corev1.Pod).Unmarshal), func(pod *corev1.Pod) {
			records = append(records, inv.podRecord(pod))
		})
	return records, meta, err
}

// FuzzPodList holds the streaming, pruning reader to the library's decoding.
func FuzzPodList(f *testing.F) {
	meta := metav1.ListMeta{ResourceVersion: "7", Continue: "next"}
	f.Add(marshal(f, &corev1.PodList{ListMeta: meta, Items: []corev1.Pod{recordedPod(f), {}}}))
	for seed := range int64(12) {
		f.Add(marshal(f, &corev1.PodList{ListMeta: meta, Items: []corev1.Pod{randomPod(seed)}}))
	}
	inv := New(Options{Claims: true})
	f.Fuzz(func(t *testing.T, wire []byte) {
		got, gotMeta, err := readPods(inv, envelope(t, wire))
		var list corev1.PodList
		if list.Unmarshal(wire) != nil {
			return
		}
		if err != nil {
			// Refusing is safe, but not for anything that the library would write.
			if _, _, err := readPods(inv, envelope(t, marshal(t, &list))); err != nil {
				t.Fatal(err)
			}
			return
		}
		var want []*Pod
		for i := range list.Items {
			want = append(want, inv.podRecord(&list.Items[i]))
		}
		if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(gotMeta, list.ListMeta) {
			t.Fatalf("got %+v and %+v, want %+v and %+v", got, gotMeta, want, list.ListMeta)
		}
	})
}

func TestAListThatIsCutOffIsRefused(t *testing.T) {
	list := marshal(t, &corev1.PodList{
		Items: []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}}},
	})
	body := envelope(t, list)
	for length := range bytes.Index(body, list) + len(list) {
		if pods, _, err := readPods(New(Options{}), body[:length]); err == nil {
			t.Fatalf("%d of %d bytes were read as %d pods", length, len(body), len(pods))
		}
	}
}

func TestAJSONListIsRead(t *testing.T) {
	pods, meta, err := readPods(New(Options{}),
		[]byte(`{"kind":"PodList","metadata":{"resourceVersion":"7"},"items":[`+
			string(recordings.Read("pod.json"))+`]}`))
	if err != nil || meta.ResourceVersion != "7" || len(pods) != 1 || len(pods[0].Running) != 2 {
		t.Errorf("got %+v, %+v, %v", pods, meta, err)
	}
}

func BenchmarkDecodePod(b *testing.B) {
	pod := recordedPod(b)
	wire := marshal(b, &pod)
	for name, unmarshal := range map[string]func(*corev1.Pod, []byte) error{
		"pruned": pruning(podMask(false), (*corev1.Pod).Unmarshal), "library": (*corev1.Pod).Unmarshal,
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				pod = corev1.Pod{}
				if err := unmarshal(&pod, wire); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
