package wire

import (
	"bytes"
	"compress/gzip"
	"io"
	"math/rand/v2"
	"net/http/httptest"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/metricsserver/metrics-server/internal/usage"
)

// send hands the items over as the join does, in memory that it reuses.
func send(t testing.TB, body *Body, list *usage.List, w *httptest.ResponseRecorder) {
	var reused usage.Item
	var usages []usage.Usage
	for _, item := range list.Items {
		usages = append(usages[:0], item.Usages...)
		reused, reused.Usages = *item, usages
		body.Append(&reused)
	}
	if err := body.Send(w, v1beta1.SchemeGroupVersion.WithKind(usage.ListKind(list.OfNodes)), &list.ListMeta); err != nil {
		t.Fatal(err)
	}
}

// inflateOneMember also checks the checksum and the size.
func inflateOneMember(t *testing.T, compressed *bytes.Buffer) string {
	t.Helper()
	reader, err := gzip.NewReader(compressed)
	if err != nil {
		t.Fatal(err)
	}
	reader.Multistream(false)
	plain, err := io.ReadAll(reader)
	if err != nil || compressed.Len() > 0 {
		t.Fatalf("%v, with %d bytes left", err, compressed.Len())
	}
	return string(plain)
}

func TestBodiesAreThoseOfTheLibrary(t *testing.T) {
	factory := library()
	lists := []*usage.List{typicalList(partsAtOnce * usagesInPart)}
	for seed := range uint64(20) {
		lists = append(lists, randomList(rand.New(rand.NewPCG(seed, 1)), []int{0, 1, 3, 40, 300}[seed%5]))
	}
	var bodies Bodies
	for i, list := range lists {
		for format, codec := range map[Format]runtime.Serializer{JSON: formats(factory)["json"], Protobuf: formats(factory)[protobuf]} {
			// Our protobuf leaves empty fields out, so only its objects can be the same.
			normal := func(wire string) string {
				if format == Protobuf {
					return runtime.EncodeOrDie(codec, decode(t, codec, wire))
				}
				return wire
			}
			want := normal(runtime.EncodeOrDie(factory.EncoderForVersion(codec, v1beta1.SchemeGroupVersion), list.Object()))
			for _, mayCompress := range []bool{false, true} {
				response := httptest.NewRecorder()
				send(t, bodies.New(format, mayCompress), list, response)
				got, compressed := response.Body.String(), response.Header().Get("Content-Encoding") == "gzip"
				if compressed {
					got = inflateOneMember(t, response.Body)
				}
				if compressed != (mayCompress && len(got) > compressAbove) {
					t.Errorf("list %d, format %d: compressed is %t at %d bytes", i, format, compressed, len(got))
				}
				if normal(got) != want {
					t.Errorf("list %d, format %d, gzip %t: it is not the library's", i, format, mayCompress)
				}
			}
		}
	}
}

func TestABodyMayEndAnywhereInAPart(t *testing.T) {
	var bodies Bodies
	all, first := typicalList(2*usagesInPart), 0
	for body := bodies.New(JSON, true); body.pending == nil; first++ {
		body.Append(all.Items[first])
	}
	encoder := Serializer(library()).EncoderForVersion(formats(library())["json"], v1beta1.SchemeGroupVersion)
	const podsInPart = usagesInPart / 2
	for _, more := range []int{0, 1, podsInPart - 1, podsInPart, podsInPart + 1} {
		list, response := &usage.List{Items: all.Items[:first+more]}, httptest.NewRecorder()
		send(t, bodies.New(JSON, true), list, response)
		if inflateOneMember(t, response.Body) != runtime.EncodeOrDie(encoder, list) {
			t.Errorf("wrong with %d pods after the first part", more)
		}
	}
}

func TestABodyDoesNotAllocatePerItem(t *testing.T) {
	var bodies Bodies
	list := typicalList(10_000)
	for _, format := range []Format{JSON, Protobuf} {
		// The race detector makes pools drop some of what they are given.
		if allocations := testing.AllocsPerRun(5, func() { send(t, bodies.New(format, true), list, &httptest.ResponseRecorder{}) }); allocations > 600 {
			t.Errorf("format %d takes %.0f allocations", format, allocations)
		}
	}
}

func BenchmarkCompressedList(b *testing.B) {
	factory, list := library(), typicalList(10_000)
	for name, format := range map[string]Format{"json": JSON, protobuf: Protobuf} {
		b.Run(name+"/ours", func(b *testing.B) {
			b.ReportAllocs()
			var bodies Bodies
			for b.Loop() {
				send(b, bodies.New(format, true), list, &httptest.ResponseRecorder{})
			}
		})
		b.Run(name+"/library", func(b *testing.B) {
			b.ReportAllocs()
			encoder := factory.EncoderForVersion(formats(factory)[name], v1beta1.SchemeGroupVersion)
			for b.Loop() {
				w, _ := gzip.NewWriterLevel(io.Discard, gzip.BestSpeed)
				if encoder.Encode(list.Object(), w) != nil || w.Close() != nil {
					b.Fatal("cannot encode")
				}
			}
		})
	}
}
