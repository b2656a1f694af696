package inventory

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// busyAPIServer fails every list of all pods at once, and gives pages of one pod.
// The first token for the last page has expired.
func busyAPIServer(pods int, fail func(w http.ResponseWriter, wholeList []byte)) http.HandlerFunc {
	info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	encode := func(list runtime.Object) []byte {
		return []byte(runtime.EncodeOrDie(scheme.Codecs.EncoderForVersion(info.Serializer, corev1.SchemeGroupVersion),
			list))
	}
	var all []corev1.Pod
	for i := range pods {
		all = append(all, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: fmt.Sprint("p", i)}})
	}
	var expired atomic.Bool
	return func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		next, _ := strconv.Atoi(query.Get("continue"))
		switch {
		case query.Has("watch"):
			<-r.Context().Done()
		case r.URL.Path == "/api/v1/nodes":
			_, _ = w.Write(encode(&corev1.NodeList{}))
		case query.Has("resourceVersion") || !query.Has("limit"):
			fail(w, encode(&corev1.PodList{Items: all}))
		case next == pods-1 && !expired.Swap(true):
			w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
			w.WriteHeader(http.StatusGone)
			_, _ = w.Write(encode(&metav1.Status{
				Status: metav1.StatusFailure, Code: http.StatusGone, Reason: metav1.StatusReasonExpired,
			}))
		default:
			page := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "7"}, Items: all[next : next+1]}
			if next+1 < pods {
				page.Continue = strconv.Itoa(next + 1)
			}
			_, _ = w.Write(encode(page))
		}
	}
}

func TestAListThatFailsIsReadInPages(t *testing.T) {
	const pods = 3
	for name, fail := range map[string]func(http.ResponseWriter, []byte){
		"half sent": func(w http.ResponseWriter, list []byte) { _, _ = w.Write(list[:len(list)/2]) },
		"refused":   func(w http.ResponseWriter, _ []byte) { w.WriteHeader(http.StatusTooManyRequests) },
		"timed out": func(w http.ResponseWriter, _ []byte) { w.WriteHeader(http.StatusGatewayTimeout) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				inv := New(Options{})
				runAgainst(t, inv, busyAPIServer(pods, fail), new(atomic.Bool))
				time.Sleep(time.Minute)
				if got := len(slices.Collect(inv.Pods(PodQuery{}))); !inv.Synced() || got != pods {
					t.Errorf("got %d of %d pods", got, pods)
				}
			})
		})
	}
}

func TestAListEndsWhenItsConnectionFallsSilent(t *testing.T) {
	for _, said := range [][]string{nil, {"HTTP/1.1 200 OK\r\n\r\n", protobufMagic, "\x12"}} {
		synctest.Test(t, func(t *testing.T) {
			client, err := corev1client.NewForConfig(
				&rest.Config{Host: "http://127.0.0.1", Dial: func(context.Context, string, string) (net.Conn, error) {
					ours, theirs := net.Pipe()
					go func() { _, _ = io.Copy(io.Discard, theirs) }()
					go func() {
						for _, text := range said {
							time.Sleep(time.Minute)
							_, _ = io.WriteString(theirs, text)
						}
					}()
					return ours, nil
				}})
			if err != nil {
				t.Fatal(err)
			}
			pods := feed[corev1.Pod]{resource: "pods", lists: client.RESTClient(), replace: New(Options{}).ReplacePods}
			start := time.Now()
			err = pods.list(t.Context())
			if took := time.Since(start); !strings.Contains(fmt.Sprint(err), "sent nothing") ||
				took != time.Duration(len(said))*time.Minute+maxSilence || !pods.paged {
				t.Errorf("after %q, got %v in %s", said, err, took)
			}
		})
	}
}
