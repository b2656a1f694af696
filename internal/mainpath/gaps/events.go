package gaps

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/operation/self"
)

const (
	eventReason = "MetricsUnavailable"
	// However many objects fail, a replica writes eventBurst Events, and then one every eventInterval.
	eventBurst    = 20
	eventInterval = 10 * time.Second
	// eventRepeat is when an Event is written again. kube-apiserver keeps an Event for one hour.
	eventRepeat = 45 * time.Minute
	// quietCheck is the pause between checks in a large cluster with no new fault. Counting its pods costs CPU.
	quietCheck = 2 * time.Minute
	// eventRetry is how long a namespace is skipped after it has refused an Event.
	eventRetry = 5 * time.Minute
)

// fault is one object that lacks metrics for one reason. A node has no namespace.
type fault struct {
	namespace, name string
	why             reason.Reason
}

// EventWriter turns faults that two checks in a row have found into Warning Events.
// It is not safe for concurrent use.
//
// It does not use client-go's recorder. That repeats an Event with a patch, which needs permission to change any Event
// in the cluster. It also logs every refusal, and does not say which Events its rate limit has dropped.
type EventWriter struct {
	client corev1client.CoreV1Interface
	census *Census
	budget flowcontrol.PassiveRateLimiter

	// due has the faults of the last check, and when each may next be written.
	due map[fault]time.Time
	// refusedAt says when each namespace last refused an Event.
	refusedAt     map[string]time.Time
	loggedRefusal bool
}

// NewEventWriter returns a writer of what a census finds.
func NewEventWriter(client corev1client.CoreV1Interface, census *Census) *EventWriter {
	return &EventWriter{
		client: client, census: census, refusedAt: map[string]time.Time{},
		budget: flowcontrol.NewTokenBucketPassiveRateLimiter(float32(1/eventInterval.Seconds()), eventBurst),
	}
}

// Run checks for faults until ctx ends. It writes no Events while checkReady fails, because the problem may then be in
// this replica, and not in the nodes.
func (w *EventWriter) Run(ctx context.Context, resolution time.Duration, checkReady func() error) {
	for ctx.Err() == nil {
		pause := max(2*resolution, recountAfter)
		if checkReady() == nil {
			canWait := w.check(ctx)
			if canWait {
				pause = max(pause, quietCheck)
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// check writes the Events that are due. It reports whether the next check can wait for quietCheck.
func (w *EventWriter) check(ctx context.Context) (canWait bool) {
	nodes, pods := w.census.take()
	canWait = pods.isLarge()
	before, now := w.due, time.Now()
	w.due = map[fault]time.Time{}
	maps.DeleteFunc(w.refusedAt, func(_ string, at time.Time) bool { return now.Sub(at) > eventRetry })
	for _, g := range slices.Concat(nodes.unwanted(), pods.unwanted()) {
		if g.lasting == 0 {
			continue
		}
		for _, object := range g.examples {
			// A pod needs no Event if its node has one for the same reason. The loop has already seen all nodes.
			if _, ofNode := w.due[fault{name: object.Node, why: g.why}]; ofNode {
				continue
			}
			f := fault{object.Namespace, object.Name, g.why}
			due, known := before[f]
			if known && now.After(due) {
				written := w.write(ctx, g.why, object)
				if written {
					due = now.Add(eventRepeat)
				}
			}
			w.due[f] = due
			canWait = canWait && known
		}
	}
	return canWait
}

// write creates an Event, unless its namespace has recently refused one or the rate limit is reached.
func (w *EventWriter) write(ctx context.Context, why reason.Reason, object reason.Example) (written bool) {
	if _, refused := w.refusedAt[eventNamespace(object)]; refused {
		return false
	}
	withinBudget := w.budget.TryAccept()
	if !withinBudget {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	err := w.create(ctx, why, object)
	if apierrors.IsForbidden(err) {
		w.refusedAt[eventNamespace(object)] = time.Now()
		// A namespace that is being deleted refuses too.
		if !w.loggedRefusal && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			w.loggedRefusal = true
			klog.InfoS("Faults will not show in kubectl describe where this is refused; grant create on events",
				"err", err)
		}
	}
	return err == nil
}

func eventNamespace(object reason.Example) string {
	return cmp.Or(object.Namespace, metav1.NamespaceDefault)
}

func (w *EventWriter) create(ctx context.Context, why reason.Reason, object reason.Example) error {
	// kubectl describe finds Events by UID. For a node it uses the name as the UID, as kubelets do. For a static pod it
	// uses the UID in the mirror annotation.
	about := corev1.ObjectReference{
		APIVersion: "v1", Kind: "Node", Namespace: object.Namespace, Name: object.Name, UID: types.UID(object.Name),
	}
	if object.Namespace != "" {
		pod, err := w.client.Pods(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		about.Kind = "Pod"
		about.UID =
			types.UID(cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID)))
	}
	// A node's Event has no detail. That could show the node's address to every reader of the namespace "default".
	detail := ""
	if object.Namespace != "" && object.Detail != "" {
		detail = " (" + object.Detail + ")"
	}
	now := metav1.Now()
	_, err := w.client.Events(eventNamespace(object)).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: "metrics-server-"},
		InvolvedObject: about, Type: corev1.EventTypeWarning, Reason: eventReason,
		Message: fmt.Sprintf("No metrics [%s]: %s%s; %s", why, why.Cause(), detail, why.Advice()),
		Source:  corev1.EventSource{Component: "metrics-server"}, ReportingController: "metrics-server",
		ReportingInstance: self.Hostname(),
		FirstTimestamp:    now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	return err
}
