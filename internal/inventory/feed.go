package inventory

import (
	"context"
	"fmt"
	"io"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// feed is both the source and the store of a reflector for one resource. Lists
// reach the store as records, and watch events as API objects.
type feed[Object, Record any] struct {
	resource  string
	unmarshal func(into *Object, wire []byte) error
	slim      func(*Object) Record
	put       func(Record)
	remove    func(*Object)
	replace   func([]Record)
	// cutOff makes the next list come in pages. One response costs least, but a busy
	// kube-apiserver may never finish it within its request timeout.
	cutOff bool
}

const (
	pageSize = 5000
	// maxSilence is above kube-apiserver's request timeout. Lists come over
	// HTTP/1.1, which has no pings to find a dead connection.
	maxSilence = 75 * time.Second
)

// watchedReader puts off an alarm for as long as its reads return.
type watchedReader struct {
	io.Reader
	alarm *time.Timer
}

func (r watchedReader) Read(p []byte) (int, error) {
	r.alarm.Reset(maxSilence)
	return r.Reader.Read(p)
}

func (f *feed[Object, Record]) run(ctx context.Context, lists, watches rest.Interface) {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return f.list(ctx, lists, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.Watch = true
			return f.request(watches, &options).Watch(ctx)
		},
	}
	cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(source, f), new(Object), f, cache.ReflectorOptions{
		Name: f.resource,
		// The default of up to a minute would leave new pods unserved for that
		// long after kube-apiserver is back.
		Backoff: &wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 1, Cap: 4 * time.Second, Steps: math.MaxInt32},
	}).RunWithContext(ctx)
}

// IsWatchListSemanticsUnSupported makes the reflector list: a list is slimmed as
// it arrives, and costs both sides less than an event for every object.
func (f *feed[Object, Record]) IsWatchListSemanticsUnSupported() bool { return true }

// listed carries a record through the reflector, which takes only objects.
type listed[Record any] struct{ record Record }

func (l *listed[Record]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (l *listed[Record]) DeepCopyObject() runtime.Object   { return l }

func (f *feed[Object, Record]) request(client rest.Interface, options *metav1.ListOptions) *rest.Request {
	return client.Get().Resource(f.resource).VersionedParams(options, scheme.ParameterCodec)
}

func (f *feed[Object, Record]) list(ctx context.Context, client rest.Interface, options metav1.ListOptions) (runtime.Object, error) {
	start, list := time.Now(), &internalversion.List{}
	if f.cutOff {
		// With a resource version, kube-apiserver may ignore the limit.
		options = metav1.ListOptions{Limit: pageSize}
	}
	for more := true; more; more = f.cutOff && list.Continue != "" {
		if err := f.addPage(ctx, f.request(client, &options), list); err != nil {
			return nil, err
		}
		options.Continue = list.Continue
	}
	f.cutOff = false
	klog.FromContext(ctx).V(1).Info("Listed", "resource", f.resource, "count", len(list.Items), "took", time.Since(start))
	return list, nil
}

func (f *feed[Object, Record]) addPage(ctx context.Context, request *rest.Request, list *internalversion.List) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	alarm := time.AfterFunc(maxSilence, func() { cancel(fmt.Errorf("kube-apiserver sent nothing for %s", maxSilence)) })
	defer alarm.Stop()
	body, err := request.Stream(ctx)
	if err != nil {
		f.cutOff = f.cutOff || apierrors.IsTimeout(err) || ctx.Err() != nil
		return err
	}
	defer func() { _ = body.Close() }()
	list.ListMeta, err = readList(watchedReader{body, alarm}, f.unmarshal, func(object *Object) {
		list.Items = append(list.Items, &listed[Record]{f.slim(object)})
	})
	if err != nil {
		f.cutOff = true
		return fmt.Errorf("reading the list of %s: %w", f.resource, err)
	}
	return nil
}

func (f *feed[Object, Record]) Add(item any) error { return f.Update(item) }

func (f *feed[Object, Record]) Update(item any) error {
	object, err := as[*Object](item)
	if err == nil {
		f.put(f.slim(object))
	}
	return err
}

func (f *feed[Object, Record]) Delete(item any) error {
	object, err := as[*Object](item)
	if err == nil {
		f.remove(object)
	}
	return err
}

func (f *feed[Object, Record]) Replace(items []any, _ string) error {
	records := make([]Record, len(items))
	for i, item := range items {
		carrier, err := as[*listed[Record]](item)
		if err != nil {
			return err
		}
		records[i] = carrier.record
	}
	f.replace(records)
	return nil
}

func (f *feed[Object, Record]) Resync() error { return nil }

func as[T any](item any) (T, error) {
	typed, ok := item.(T)
	if !ok {
		return typed, fmt.Errorf("got a %T instead of a %T", item, typed)
	}
	return typed, nil
}
