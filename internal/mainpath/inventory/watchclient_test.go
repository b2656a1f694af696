package inventory

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	restwatch "k8s.io/client-go/rest/watch"
	"sigs.k8s.io/randfill"

	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/harness/recordings"
)

// throughAWatch sends objects as the events of a protobuf watch, and returns what the watch client makes of them.
func throughAWatch(t *testing.T, mask fieldMask, objects ...runtime.Object) (got []runtime.Object) {
	info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf+";stream=watch")
		events := restwatch.NewEncoder(
			streaming.NewEncoder(info.StreamSerializer.NewFrameWriter(w), info.StreamSerializer),
			scheme.Codecs.EncoderForVersion(info.Serializer, corev1.SchemeGroupVersion))
		for _, object := range objects {
			event := watch.Event{Type: watch.Modified, Object: object}
			if _, isStatus := object.(*metav1.Status); isStatus {
				event.Type = watch.Error
			}
			if err := events.Encode(&event); err != nil {
				t.Error(err)
			}
		}
	}))
	defer server.Close()
	client := must.Get(newWatchClient(&rest.Config{Host: server.URL}, mask))
	for event := range must.Get(client.Get().Watch(t.Context())).ResultChan() {
		got = append(got, event.Object)
	}
	if len(got) != len(objects) {
		t.Fatalf("%d events became %v", len(objects), got)
	}
	return got
}

func TestAWatchedPodIsPrunedAndGivesTheSameRecord(t *testing.T) {
	inv := New(Options{Claims: true})
	sent := []runtime.Object{new(recordedPod(t))}
	for seed := range int64(12) {
		sent = append(sent, new(randomPod(seed)))
	}
	for i, object := range throughAWatch(t, podMask(true), sent...) {
		got, whole := object.(*corev1.Pod), new(corev1.Pod)
		must.Succeed(t, whole.Unmarshal(marshal(t, sent[i].(*corev1.Pod))))
		if !reflect.DeepEqual(inv.podRecord(got), inv.podRecord(whole)) ||
			got.ResourceVersion != whole.ResourceVersion {
			t.Errorf("got %+v, want %+v", inv.podRecord(got), inv.podRecord(whole))
		}
		if len(got.ManagedFields)+len(got.Status.Conditions) > 0 {
			t.Errorf("pod %d was decoded whole", i)
		}
	}
}

func TestAWatchedNodeIsPrunedAndGivesTheSameRecord(t *testing.T) {
	inv := New(Options{})
	sent := []runtime.Object{new(corev1.Node)}
	must.Succeed(t, json.Unmarshal(recordings.Read("node.json"), sent[0]))
	for seed := range int64(12) {
		node := new(corev1.Node)
		randfill.NewWithSeed(seed).NilChance(0).NumElements(1, 2).Fill(node)
		node.Annotations[ResourcePathAnnotation] = "/elsewhere"
		sent = append(sent, node)
	}
	for i, object := range throughAWatch(t, nodeMask(), sent...) {
		got, whole := object.(*corev1.Node), sent[i].(*corev1.Node)
		if !reflect.DeepEqual(inv.nodeRecord(got), inv.nodeRecord(whole)) ||
			got.ResourceVersion != whole.ResourceVersion {
			t.Errorf("got %+v, want %+v", inv.nodeRecord(got), inv.nodeRecord(whole))
		}
		if len(got.Status.Images) > 0 {
			t.Errorf("node %d was decoded whole", i)
		}
	}
}

func TestAStatusInAWatchIsNotPruned(t *testing.T) {
	expired := apierrors.NewResourceExpired("too old").ErrStatus
	got := throughAWatch(t, podMask(false), &expired)[0].(*metav1.Status)
	if got.Code != expired.Code || got.Reason != expired.Reason || got.Message != expired.Message {
		t.Errorf("got %+v", got)
	}
}

// gathered sends bytes in pieces with pauses between them, and returns how they were read.
func gathered(t *testing.T, pieces, size int, pause time.Duration) (reads int, lastDelay time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		listener, sent := bufconn.Listen(64<<10), make(chan time.Time, 1)
		go func() {
			conn := must.Get(listener.Accept())
			defer func() { _ = conn.Close() }()
			var at time.Time
			for range pieces {
				time.Sleep(pause)
				at = time.Now()
				must.Get(conn.Write(make([]byte, size)))
			}
			sent <- at
		}()
		ours, buffer, total := gatheringConn{must.Get(listener.Dial())}, make([]byte, 16<<10), 0
		for ; total < pieces*size; reads++ {
			total += must.Get(ours.Read(buffer))
		}
		lastDelay = time.Since(<-sent)
		if _, err := ours.Read(buffer); !errors.Is(err, io.EOF) {
			t.Errorf("the end gave %v", err)
		}
	})
	return reads, lastDelay
}

func TestEventsAreReadTogetherAndSoon(t *testing.T) {
	if reads, delay := gathered(t, 1000, 100, 10*time.Millisecond); reads > 250 || delay > gatherFor {
		t.Errorf("1,000 events took %d reads, and the last one %s", reads, delay)
	}
}

func TestABacklogIsReadWithOnePause(t *testing.T) {
	if _, delay := gathered(t, 1, 8<<20, time.Second); delay > gatherFor {
		t.Errorf("it took %s", delay)
	}
}
