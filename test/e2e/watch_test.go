package e2e

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"
	metricsv1beta1 "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"

	"github.com/metricsserver/metrics-server/test/harness/cluster/process"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

func TestKubectlWatch(t *testing.T) {
	t.Parallel()
	e := extras(t)
	namespace := e.newNamespace(t)
	pod, other := simplePod(namespace, "first", "watched", 0.1), simplePod(namespace, "other", "ignored", 0.1)
	must.Succeed(t, errors.Join(e.createPod(t.Context(), pod), e.createPod(t.Context(), other)))
	must.Eventually(t, servesPod(e.metrics, pod))
	must.Eventually(t, servesPod(e.metrics, other))

	command := e.KubectlCommand(t.Context(), "get", "podmetrics", "-n", namespace, "-l", "app=watched",
		"-w", "--output-watch-events")
	kubectl, err := process.Start(command, filepath.Join(t.TempDir(), "output"))
	must.Succeed(t, err)
	defer kubectl.Kill()
	prints := func(row string) {
		t.Helper()
		must.Eventually(t, func(context.Context) error {
			// Millicores are rounded up, and an ADDED row is printed only once.
			return contains(strings.ReplaceAll(strings.Join(rows(kubectl.Logs()), "\n"), "01m ", "00m "), row)
		})
	}

	prints("ADDED first 100m 64Mi")
	e.setLoad(simplePod(namespace, "first", "watched", 0.7))
	must.Succeed(t, e.createPod(t.Context(), simplePod(namespace, "second", "watched", 0.2)))
	prints("MODIFIED first 700m 64Mi")
	prints("ADDED second 200m 64Mi")
	must.Succeed(t, e.deletePod(t.Context(), pod))
	prints("DELETED first")
	if strings.Contains(kubectl.Logs(), other.name) {
		t.Errorf("the selector let another pod through:\n%s", kubectl.Logs())
	}
}

func TestWatchOfNodes(t *testing.T) {
	t.Parallel()
	nodes := extras(t).metrics.MetricsV1beta1().NodeMetricses()
	must.Eventually(t, func(ctx context.Context) error {
		watcher, err := nodes.Watch(ctx, metav1.ListOptions{LabelSelector: "zone=west"})
		if err != nil {
			return err
		}
		defer watcher.Stop()
		for _, want := range []watch.EventType{watch.Added, watch.Modified, watch.Modified} {
			event := <-watcher.ResultChan()
			node, ok := event.Object.(*v1beta1.NodeMetrics)
			if !ok {
				return errors.New("the watch ended early")
			}
			if err := errors.Join(same(want, event.Type),
				sameReadings(fixtureNodeUsage()[1:], nodeReadings(*node))); err != nil {
				return err
			}
		}
		return nil
	})
}

// observer is an informer, and what its handlers have been told.
type observer struct {
	initialEvents bool
	lists         atomic.Int32

	mu     sync.Mutex
	pods   map[string]v1beta1.PodMetrics
	events []string
}

// IsWatchListSemanticsUnSupported makes client-go list first instead of asking for initial events.
func (o *observer) IsWatchListSemanticsUnSupported() bool { return !o.initialEvents }

func observe(t *testing.T, client metricsv1beta1.PodMetricsInterface, selector string, initialEvents bool) *observer {
	t.Helper()
	o := &observer{initialEvents: initialEvents, pods: map[string]v1beta1.PodMetrics{}}
	source := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			o.lists.Add(1)
			options.LabelSelector = selector
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector
			return client.Watch(ctx, options)
		},
	}, o)
	informer := cache.NewSharedInformer(source, &v1beta1.PodMetrics{}, 0)
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { o.record(watch.Added, object) },
		UpdateFunc: func(_, object any) { o.record(watch.Modified, object) },
		DeleteFunc: func(object any) { o.record(watch.Deleted, object) },
	})
	must.Succeed(t, err)
	go informer.RunWithContext(t.Context())
	must.Eventually(t, func(context.Context) error { return same(true, informer.HasSynced()) })
	return o
}

func (o *observer) record(event watch.EventType, object any) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	pod := object.(*v1beta1.PodMetrics)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.events = append(o.events, string(event)+" "+pod.Name)
	o.pods[pod.Name] = *pod
	if event == watch.Deleted {
		delete(o.pods, pod.Name)
	}
}

// holds checks that the handlers have seen event, and now know exactly these pods.
func (o *observer) holds(event string, pods ...podSpec) func(context.Context) error {
	return func(context.Context) error {
		o.mu.Lock()
		defer o.mu.Unlock()
		errs := []error{
			contains(strings.Join(slices.Compact(slices.Clone(o.events)), "\n"), event), same(len(pods), len(o.pods)),
		}
		for _, pod := range pods {
			errs = append(errs, sameReadings(pod.simpleReading(), podReadings(o.pods[pod.name])))
		}
		return errors.Join(errs...)
	}
}

func TestInformersFollowPodsAcrossARestart(t *testing.T) {
	t.Parallel()
	e := extras(t)
	namespace, server := e.newNamespace(t), e.readyReplica(t, "--enable-watch")
	client := clientFor(t, server.Config)
	pods := client.MetricsV1beta1().PodMetricses(namespace)
	watched := func(name string, cores float64) podSpec { return simplePod(namespace, name, "watched", cores) }
	first, second, third := watched("first", 0.1), watched("second", 0.2), watched("third", 0.3)
	must.Succeed(t, e.createPod(t.Context(), first))
	must.Eventually(t, servesPod(client, first))

	streaming, listing := observe(t, pods, "app=watched", true), observe(t, pods, "app=watched", false)
	bothHold := func(event string, pods ...podSpec) {
		t.Helper()
		must.Eventually(t, streaming.holds(event, pods...))
		must.Eventually(t, listing.holds(event, pods...))
	}
	bothHold("ADDED first", first)
	first = watched("first", 0.7)
	e.setLoad(first)
	must.Succeed(t, e.createPod(t.Context(), second))
	bothHold("ADDED second", first, second)
	bothHold("MODIFIED first", first, second)
	must.Succeed(t, e.deletePod(t.Context(), first))
	bothHold("DELETED first", second)
	// A broken watch would go unnoticed otherwise, since an informer falls back to lists.
	must.Succeed(t, same([]int32{0, 1}, []int32{streaming.lists.Load(), listing.lists.Load()}))

	before, err := pods.List(t.Context(), metav1.ListOptions{})
	must.Succeed(t, err)
	must.Succeed(t, server.Stop(must.Patience))
	must.Succeed(t, errors.Join(e.deletePod(t.Context(), second), e.createPod(t.Context(), third)))
	must.Succeed(t, server.Start())
	bothHold("DELETED second", third)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	watcher, err := pods.Watch(ctx, metav1.ListOptions{ResourceVersion: before.ResourceVersion})
	if err == nil { // The refusal may also be the stream's first event.
		defer watcher.Stop()
		err = apierrors.FromObject((<-watcher.ResultChan()).Object)
	}
	must.Succeed(t, refused(err, apierrors.IsResourceExpired))
}
