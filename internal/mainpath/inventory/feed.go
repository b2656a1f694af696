package inventory

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

const (
	// kube-apiserver is asked to end a watch after watchLength. If a watch is still open after watchLimit, its
	// connection is dead.
	watchLength = 75 * time.Second
	watchLimit  = 90 * time.Second
	// shortWatch is how long a watch without events must last to count as working.
	shortWatch = time.Second
	// relistAfter is how long watches may keep failing before we list again.
	relistAfter = 30 * time.Second
	// redial is the pause after a refused connection. It is short, since such an attempt costs kube-apiserver nothing.
	redial = time.Second
)

// feed keeps one resource's records current: it lists once, and then watches.
// client-go's Reflector would list again after most failed watches, which in a large
// cluster sends hundreds of megabytes through a kube-apiserver that is already in trouble.
type feed[Object any] struct {
	resource, listKind, fieldSelector string
	namespaced                        bool
	// lists is the client for whole lists, and gets the one for small requests.
	lists, gets rest.Interface

	mask      fieldMask
	unmarshal func(into *Object, wire []byte) error
	// A watch event calls set or remove, and a list calls replace.
	set, remove func(*Object)
	replace     func(Lister[Object]) error
	freshness   *freshness

	watches rest.Interface
	// version is the resource version that the records have reached.
	version string
	// paged makes the next list come in pages. One response costs least, but a busy
	// kube-apiserver may never finish it.
	paged bool
	// wasSilent is whether the last watch reached watchLimit. If so, the next one counts as working only after its
	// first event.
	wasSilent bool
}

// newBackoff returns the pauses of client-go's Reflector.
func newBackoff() wait.DelayFunc {
	backoff := wait.Backoff{
		Duration: 800 * time.Millisecond, Factor: 2, Jitter: 1, Cap: 30 * time.Second, Steps: math.MaxInt32,
	}
	return backoff.DelayWithReset(clock.RealClock{}, 2*time.Minute)
}

func pauseAfter(ctx context.Context, err error, backoff wait.DelayFunc) {
	pause := wait.Jitter(redial, 1)
	if !utilnet.IsConnectionRefused(err) {
		asked, _ := apierrors.SuggestsClientDelay(err)
		pause = max(backoff(), min(time.Duration(asked)*time.Second, time.Minute))
	}
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
}

// run lists and watches until ctx ends. It fails only if no client can be made from config.
func (f *feed[Object]) run(ctx context.Context, config *rest.Config) (err error) {
	f.watches, err = newWatchClient(config, f.mask)
	if err != nil {
		return fmt.Errorf("creating the client that watches %s: %w", f.resource, err)
	}
	listBackoff, watchBackoff := newBackoff(), newBackoff()
	for ctx.Err() == nil {
		err := f.list(ctx)
		if err == nil {
			err = f.follow(ctx, watchBackoff)
		} else if ctx.Err() == nil {
			klog.ErrorS(err, "Cannot list", "resource", f.resource)
		}
		pauseAfter(ctx, err, listBackoff)
	}
	return nil
}

// follow starts one watch after another, each from where the last one ended. It returns when a new list is needed, with
// the cause.
func (f *feed[Object]) follow(ctx context.Context, backoff wait.DelayFunc) error {
	var failingSince time.Time
	for resumed := false; ; resumed = true {
		var err error
		before := f.version
		if resumed {
			err = f.checkVersion(ctx)
		}
		if err == nil {
			err = f.watch(ctx)
		}
		if err == nil || f.version != before {
			failingSince = time.Time{}
		}
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil:
			continue
		case errors.Is(err, errRestored):
			klog.ErrorS(err, "Listing again", "resource", f.resource)
			// A paged list comes from etcd. kube-apiserver's cache may still hold the state from before the restore.
			f.paged = true
			return err
		case isLostVersion(err):
			return err
		case failingSince.IsZero():
			failingSince = time.Now()
			klog.ErrorS(err, "Cannot watch; keeping what is known", "resource", f.resource)
		case time.Since(failingSince) >= relistAfter && !utilnet.IsConnectionRefused(err):
			return err
		}
		if utilnet.IsConnectionRefused(err) {
			// Time in which kube-apiserver is down does not count. When it is back, a watch costs it less than a list.
			failingSince = time.Now()
		}
		pauseAfter(ctx, err, backoff)
	}
}

var errRestored = errors.New("the cluster's resource version has gone back, as when etcd is restored from a backup")

// checkVersion fails if our resource version is ahead of the cluster's. A watch from such a version would give neither
// an event nor an error. To learn the cluster's version cheaply, it lists a single name, which need not exist.
func (f *feed[Object]) checkVersion(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, staleAfter/2)
	defer cancel()
	answer, err := f.gets.Get().NamespaceIfScoped(metav1.NamespaceDefault, f.namespaced).Resource(f.resource).
		Param("fieldSelector", "metadata.name=metrics-server-version-check").MaxRetries(0).Do(ctx).Get()
	if utilnet.IsConnectionRefused(err) {
		return err
	}
	list, isList := answer.(metav1.ListInterface)
	if err == nil && isList && isOlder(list.GetResourceVersion(), f.version) {
		return errRestored
	}
	// Other errors are ignored, since watches can work while lists fail. The check is repeated before the next watch.
	return nil
}

func isOlder(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return err == nil && order < 0
}

func isLostVersion(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

func (f *feed[Object]) request(client rest.Interface, options metav1.ListOptions) *rest.Request {
	options.FieldSelector = f.fieldSelector
	// We have our own back-off, so the library must not retry as well.
	return client.Get().Resource(f.resource).VersionedParams(&options, scheme.ParameterCodec).MaxRetries(0)
}

// watch applies the events of one watch. It returns nil if the watch ended normally.
func (f *feed[Object]) watch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, watchLimit)
	defer cancel()
	watcher, err := f.request(f.watches, metav1.ListOptions{
		Watch: true, ResourceVersion: f.version, AllowWatchBookmarks: true,
		TimeoutSeconds: new(int64(watchLength.Seconds())),
	}).Watch(ctx)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	defer f.freshness.setWatching(false)
	return f.consume(ctx, watcher.ResultChan())
}

func (f *feed[Object]) consume(ctx context.Context, events <-chan watch.Event) error {
	hasWorked := false
	lasted := time.After(shortWatch)
	for {
		select {
		case <-lasted:
			hasWorked = true
			if !f.wasSilent {
				f.freshness.setWatching(true)
			}
		case event, open := <-events:
			f.wasSilent = ctx.Err() != nil
			switch {
			case f.wasSilent:
				return fmt.Errorf("the watch did not end within %s", watchLimit)
			case !open && hasWorked:
				return nil
			case !open:
				return errors.New("the watch ended at once")
			}
			if err := f.apply(event); err != nil {
				return err
			}
			hasWorked = true
			f.freshness.setWatching(true)
		}
	}
}

func (f *feed[Object]) apply(event watch.Event) error {
	if event.Type == watch.Error {
		return apierrors.FromObject(event.Object)
	}
	object, isObject := any(event.Object).(*Object)
	metadata, _ := event.Object.(metav1.Object)
	if !isObject || metadata.GetResourceVersion() == "" {
		return fmt.Errorf("an event in the watch of %s has the wrong type (%T) or no resource version",
			f.resource, event.Object)
	}
	switch event.Type {
	case watch.Added, watch.Modified:
		f.set(object)
	case watch.Deleted:
		f.remove(object)
	default:
	}
	f.version = metadata.GetResourceVersion()
	return nil
}
