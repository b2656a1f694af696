package wire

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"time"
	"unique"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	codecs "k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/metrics/pkg/apis/metrics/install"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

func library() codecs.CodecFactory {
	scheme := runtime.NewScheme()
	install.Install(scheme)
	return codecs.NewCodecFactory(scheme)
}

func formats(factory codecs.CodecFactory) map[string]runtime.Serializer {
	all := map[string]runtime.Serializer{}
	for _, info := range factory.SupportedMediaTypes() {
		all[info.MediaTypeSubType] = info.Serializer
		if info.PrettySerializer != nil {
			all["indented"] = info.PrettySerializer
		}
	}
	return all
}

const protobuf = "vnd.kubernetes.protobuf"

func randomList(random *rand.Rand, items int) *usage.List {
	amount := func() int64 {
		units := []int64{0, 1, 1000, 1024, 1e6, 1 << 20, 1e9, 1 << 30, 1e12, 1 << 40}
		return units[random.IntN(len(units))] * (1 + random.Int64N(1+random.Int64N(2000)))
	}
	optional := func() int64 { return []int64{sample.Absent, amount()}[random.IntN(2)] }
	text := func() string {
		if random.IntN(3) == 0 {
			// YAML would read these as something else.
			return []string{
				"y", "no", "On", "null", "true", "12", "1e3", "0x1f", "2026-01-02", "1-a", "e5",
			}[random.IntN(11)]
		}
		return []string{
			"app", "a.b/c_d-E", "<\"\\é\u2028\t&>", string(bytes.Repeat([]byte("x"), 1+random.IntN(300))),
		}[random.IntN(4)]
	}
	list := &usage.List{OfNodes: random.IntN(2) == 0}
	if random.IntN(2) == 0 {
		list.ResourceVersion, list.Continue = "17", text()
	}
	for range items {
		labels := map[string]string{}
		for range random.IntN(4) {
			labels[text()] = []string{"", text()}[random.IntN(2)]
		}
		item := &usage.Item{
			Labels: inventory.LabelsOf(labels), Created: 1_800_000_000, Version: random.Uint64() * random.Uint64N(2),
			Time:   sample.Time(1000 + random.Int64N(4e12)),
			Window: time.Duration(5000+random.Int64N(1e6)) * time.Millisecond,
		}
		item.Name = text()
		containers := 1
		if !list.OfNodes {
			item.Namespace, containers = text(), 1+random.IntN(1+random.IntN(2)*120)
		}
		for range containers {
			item.Usages = append(item.Usages, usage.Usage{
				Name: unique.Make(text()), NanoCores: amount(), Memory: amount(), Swap: optional(), Storage: optional(),
			})
		}
		list.Append(item)
	}
	return list
}

func TestListsAreEncodedAsByTheLibrary(t *testing.T) {
	factory := library()
	ours := Serializer(factory)
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		list := randomList(random, []int{0, 1, 3, 3, 40}[seed%5])
		version := []schema.GroupVersion{metricsv1.SchemeGroupVersion, v1beta1.SchemeGroupVersion}[seed%2]
		for name, format := range formats(factory) {
			got := runtime.EncodeOrDie(ours.EncoderForVersion(format, version), list)
			want := runtime.EncodeOrDie(factory.EncoderForVersion(format, version), list.Object())
			if name == protobuf {
				// Ours leaves empty fields out, so the bytes differ and the objects must not.
				if diff := cmp.Diff(decode(t, format, want), decode(t, format, got)); diff != "" {
					t.Fatalf("seed %d (-library +ours)\n%s", seed, diff)
				}
			} else if got != want {
				t.Fatalf("seed %d, %s (-library +ours)\n%s", seed, name, cmp.Diff(want, got))
			}
		}
	}
}

func TestAListThatNeedsSeveralWritesIsEncodedAsByTheLibrary(t *testing.T) {
	factory, list := library(), typicalList(flushAt/50)
	format := formats(factory)[protobuf]
	got := runtime.EncodeOrDie(Serializer(factory).EncoderForVersion(format, v1beta1.SchemeGroupVersion), list)
	want := runtime.EncodeOrDie(factory.EncoderForVersion(format, v1beta1.SchemeGroupVersion), list.Object())
	if len(got) < 3*flushAt || runtime.EncodeOrDie(format, decode(t, format, got)) != want {
		t.Errorf("its %d bytes are too few, or decode to another list", len(got))
	}
}

func decode(t *testing.T, format runtime.Decoder, wire string) runtime.Object {
	t.Helper()
	object, err := runtime.Decode(format, []byte(wire))
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func TestSmallAndExtremeQuantities(t *testing.T) {
	amounts := []int64{1e15, 1e18, 1 << 50, 1 << 60, 1<<63 - 1}
	for n := range int64(5000) {
		amounts = append(amounts, n)
	}
	for _, n := range amounts {
		for name, want := range map[quantity]*resource.Quantity{
			{"cpu", n}:    resource.NewScaledQuantity(n, resource.Nano),
			{"memory", n}: resource.NewQuantity(n, resource.BinarySI),
		} {
			if got := string(name.appendTo(nil)); got != want.String() {
				t.Errorf("%v is %s, want %s", name, got, want)
			}
		}
	}
}

func typicalList(pods int) *usage.List {
	list := &usage.List{}
	for i := range pods {
		list.Append(&usage.Item{
			Position: inventory.Position{Namespace: "shop", Name: fmt.Sprint("checkout-676b59f944-", i)},
			Labels: inventory.LabelsOf(map[string]string{
				"app": fmt.Sprint("checkout-", i/30), "pod-template-hash": "676b59f944", "tier": "backend",
			}),
			Created: 1_800_000_000, Time: 1_800_000_000_000, Window: 15 * time.Second,
			Usages: []usage.Usage{
				{
					Name: unique.Make("app"), NanoCores: 48959234, Memory: 359592 << 10,
					Swap: sample.Absent, Storage: sample.Absent,
				},
				{
					Name: unique.Make("proxy"), NanoCores: 1234, Memory: 9592 << 10,
					Swap: sample.Absent, Storage: sample.Absent,
				},
			},
		})
	}
	return list
}

func TestEncodingDoesNotAllocatePerItem(t *testing.T) {
	factory, list := library(), typicalList(3000)
	for _, name := range []string{"json", protobuf} {
		encoder := Serializer(factory).EncoderForVersion(formats(factory)[name], v1beta1.SchemeGroupVersion)
		allocations := testing.AllocsPerRun(5, func() {
			if err := encoder.Encode(list, io.Discard); err != nil {
				t.Fatal(err)
			}
		})
		if allocations > 30 {
			t.Errorf("%s takes %.0f allocations", name, allocations)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	factory, list := library(), typicalList(3000)
	for _, name := range []string{"json", "indented", "yaml", protobuf} {
		encoder := Serializer(factory).EncoderForVersion(formats(factory)[name], v1beta1.SchemeGroupVersion)
		for path, object := range map[string]func() runtime.Object{
			"ours": func() runtime.Object { return list }, "library": list.Object,
		} {
			b.Run(name+"/"+path, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if err := encoder.Encode(object(), io.Discard); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
