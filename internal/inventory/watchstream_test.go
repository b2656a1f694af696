package inventory

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	restwatch "k8s.io/client-go/rest/watch"
)

func sampleEvents(t testing.TB) []watch.Event {
	return []watch.Event{
		{Type: watch.Added, Object: new(recordedPod(t))},
		{Type: watch.Bookmark, Object: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "9"}}},
		{Type: watch.Deleted, Object: new(recordedPod(t))},
		{Type: watch.Error, Object: &metav1.Status{Code: 410, Reason: metav1.StatusReasonExpired}},
	}
}

func encodeEvents(t testing.TB, mediaType string, events []watch.Event) []byte {
	t.Helper()
	info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
	var stream bytes.Buffer
	encoder := restwatch.NewEncoder(streaming.NewEncoder(info.StreamSerializer.NewFrameWriter(&stream), info.StreamSerializer),
		scheme.Codecs.EncoderForVersion(info.Serializer, corev1.SchemeGroupVersion))
	for i := range events {
		if err := encoder.Encode(&events[i]); err != nil {
			t.Fatal(err)
		}
	}
	return stream.Bytes()
}

func ourDecoder(stream []byte) watch.Decoder {
	return newEventDecoder(io.NopCloser(bytes.NewReader(stream)), newPodPruner(true).unmarshal)
}

// sameEvent compares all that the reflector and the inventory use.
func sameEvent(a, b watch.Event) bool {
	inv := New(Options{Claims: true})
	switch first := a.Object.(type) {
	case *corev1.Pod:
		second, ok := b.Object.(*corev1.Pod)
		return ok && a.Type == b.Type && first.ResourceVersion == second.ResourceVersion && reflect.DeepEqual(inv.slimPod(first), inv.slimPod(second))
	case *metav1.Status:
		second, ok := b.Object.(*metav1.Status)
		return ok && a.Type == b.Type && first.Code == second.Code && first.Reason == second.Reason
	}
	return false
}

func TestWatchEventsInBothEncodings(t *testing.T) {
	for _, mediaType := range []string{runtime.ContentTypeProtobuf, runtime.ContentTypeJSON} {
		decoder := ourDecoder(encodeEvents(t, mediaType, sampleEvents(t)))
		for _, want := range sampleEvents(t) {
			if kind, object, err := decoder.Decode(); err != nil || !sameEvent(want, watch.Event{Type: kind, Object: object}) {
				t.Errorf("%s: got %s %v, %v; want %s", mediaType, kind, object, err, want.Type)
			}
		}
		if _, _, err := decoder.Decode(); !errors.Is(err, io.EOF) {
			t.Errorf("%s: at the end, got %v", mediaType, err)
		}
	}
}

// FuzzPodWatch holds the event decoder to client-go's.
func FuzzPodWatch(f *testing.F) {
	f.Add(encodeEvents(f, runtime.ContentTypeProtobuf, sampleEvents(f)[1:]))
	f.Add(encodeEvents(f, runtime.ContentTypeProtobuf, []watch.Event{{Type: watch.Modified, Object: new(randomPod(1))}}))
	info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	f.Fuzz(func(t *testing.T, stream []byte) {
		frames := info.StreamSerializer.NewFrameReader(io.NopCloser(bytes.NewReader(stream)))
		library, ours := restwatch.NewDecoder(streaming.NewDecoder(frames, info.StreamSerializer), info.Serializer), ourDecoder(stream)
		for {
			var got, want watch.Event
			var err, libraryErr error
			got.Type, got.Object, err = ours.Decode()
			want.Type, want.Object, libraryErr = library.Decode()
			_, isPod := want.Object.(*corev1.Pod)
			_, isStatus := want.Object.(*metav1.Status)
			// Ours goes by the event's type, and the library by the object's label.
			if libraryErr != nil || want.Type == watch.Error && !isStatus || want.Type != watch.Error && !isPod {
				return
			}
			if err != nil || !sameEvent(want, got) {
				t.Fatalf("got %v, %v; want %v", got, err, want)
			}
		}
	})
}
