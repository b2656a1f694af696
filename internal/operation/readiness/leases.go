package readiness

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"
)

// Replicas of different releases read these in each other's Leases.
const (
	groupLabel         = "metrics-server/replica-of"
	coveredAnnotation  = "metrics-server/covered-nodes"
	readyAnnotation    = "metrics-server/ready"
	selectorAnnotation = "metrics-server/node-selector"
	installAnnotation  = "metrics-server/install"
	// podAnnotation names the holder's pod, for a Lease in another namespace, which cannot have it as its owner.
	podAnnotation = "metrics-server/pod"
)

const (
	// leaseNames is how many names a group's Leases can have. They are fixed so that an RBAC
	// rule can list them: kube-system also holds the control plane's leader elections.
	leaseNames = 16
	// maxLeaseDuration bounds what a peer's Lease can claim.
	maxLeaseDuration = time.Minute
	// loneSlowdown multiplies the time between renewals while there is no other replica's Lease.
	loneSlowdown = 6
)

// report is what a replica publishes in its Lease.
type report struct {
	// covered counts the nodes that it has current values from.
	covered int
	ready   bool
}

// leases is one replica's view of its group's Leases. It is not safe for concurrent use.
type leases struct {
	client coordinationv1client.LeaseInterface
	pods   corev1client.PodsGetter
	// pod is this replica's, or nil if it runs in none.
	pod *corev1.Pod
	// Only replicas of the same install, with the same node selector, are compared.
	group, install, selector string
	identity                 string
	interval, duration       time.Duration
	// owners has the pod, if that is known, so that the Lease is deleted with the pod.
	owners []metav1.OwnerReference

	// own is nil while this replica has no Lease.
	own    *coordinationv1.Lease
	others map[string]observedLease
}

// observedLease is another replica's Lease. Its age is measured from when we saw it change, so that the replicas'
// clocks need not agree.
type observedLease struct {
	lease   *coordinationv1.Lease
	changed time.Time
	// expired stays true until the Lease changes. The Lease's own renewTime is used only when we first see it.
	expired bool
}

// leaseTiming returns how often a Lease is renewed, and how long it lasts.
func leaseTiming(gracePeriod time.Duration) (interval, duration time.Duration) {
	interval = min(max(gracePeriod/3, time.Second/2), 5*time.Second)
	return interval, max(3*interval, 5*time.Second).Round(time.Second)
}

func newLeases(c Config) *leases {
	host, _ := os.Hostname() // It only helps people who read the Lease.
	interval, duration := leaseTiming(c.GracePeriod)
	return &leases{
		client: c.Client.CoordinationV1().Leases(c.LeaseNamespace), pods: c.Client.CoreV1(),
		identity: host + "_" + rand.Text(), interval: interval, duration: duration,
		group: c.LeaseName, install: c.Service, selector: c.NodeSelector,
	}
}

// timing returns the pause until the next renewal, and how long the Lease must last for that.
func (l *leases) timing() (pause, duration time.Duration) {
	if len(l.others) > 0 {
		return l.interval, l.duration
	}
	pause = loneSlowdown * l.interval
	return pause, 2 * pause
}

// sameInstall reports whether a Lease is from this install. A Lease that names no install counts as one of ours.
func (l *leases) sameInstall(lease *coordinationv1.Lease) bool {
	install, named := lease.Annotations[installAnnotation]
	return (!named || install == l.install) && lease.Annotations[selectorAnnotation] == l.selector
}

func durationOf(lease *coordinationv1.Lease) time.Duration {
	if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil {
		return min(time.Duration(*seconds)*time.Second, maxLeaseDuration)
	}
	return 0
}

// read lists the group's Leases.
func (l *leases) read(ctx context.Context) error {
	list, err := l.client.List(ctx, metav1.ListOptions{LabelSelector: groupLabel + "=" + l.group})
	now := time.Now()
	if err != nil {
		// The same problem may stop the others from renewing, so their Leases must not expire during it.
		for name, seen := range l.others {
			seen.changed = now
			l.others[name] = seen
		}
		return err
	}
	before := l.others
	l.own, l.others = nil, map[string]observedLease{}
	for i := range list.Items {
		lease := &list.Items[i]
		if holder := lease.Spec.HolderIdentity; holder != nil && *holder == l.identity {
			l.own = lease
			continue
		}
		seen, known := before[lease.Name]
		if !known || seen.lease.ResourceVersion != lease.ResourceVersion {
			looksOld := lease.Spec.RenewTime == nil || now.Sub(lease.Spec.RenewTime.Time) > durationOf(lease)
			seen = observedLease{lease: lease, changed: now, expired: !known && looksOld}
		}
		seen.expired = seen.expired || now.Sub(seen.changed) > durationOf(lease)
		l.others[lease.Name] = seen
	}
	return nil
}

// bestPeer returns the highest coverage of any peer, from the last read. It is at most the number of nodes.
func (l *leases) bestPeer(ctx context.Context, covered, nodes int) (best int, _ error) {
	for _, seen := range l.others {
		lease := seen.lease
		claimed, _ := strconv.ParseInt(lease.Annotations[coveredAnnotation], 10, 32) // zero if it is no number
		count := min(int(claimed), nodes)
		if seen.expired || lease.Annotations[readyAnnotation] != "true" || !l.sameInstall(lease) || count <= best {
			continue
		}
		// A claim that is no better than our own coverage cannot make us withdraw, so it is not worth a request.
		if count > covered {
			isPeer, err := l.isHeldByPeer(ctx, lease)
			if err != nil {
				return 0, fmt.Errorf("reading the pod of the Lease %s: %w", lease.Name, err)
			}
			if !isPeer {
				continue
			}
		}
		best = count
	}
	return best, nil
}

// write renews this replica's Lease, or creates one with a free name. Call read first.
func (l *leases) write(ctx context.Context, own report) error {
	lease := l.own.DeepCopy()
	if lease == nil {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.freeName()}}
	}
	if lease.Name == "" {
		return fmt.Errorf("other replicas hold all %d Leases", leaseNames)
	}
	metav1.SetMetaDataLabel(&lease.ObjectMeta, groupLabel, l.group)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, coveredAnnotation, strconv.Itoa(own.covered))
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, readyAnnotation, strconv.FormatBool(own.ready))
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, selectorAnnotation, l.selector)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, installAnnotation, l.install)
	if l.pod != nil {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, podAnnotation, l.pod.Name)
	}
	lease.OwnerReferences = l.owners
	_, duration := l.timing()
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &l.identity, LeaseDurationSeconds: new(int32(duration.Seconds())),
		RenewTime: new(metav1.NowMicro()),
	}
	// An update creates a Lease that does not exist. Unlike a create, RBAC can limit it by name.
	stored, err := l.client.Update(ctx, lease, metav1.UpdateOptions{})
	if err == nil {
		l.own = stored
	}
	return err
}

// freeName picks at random, so that replicas which start together rarely collide.
func (l *leases) freeName() string {
	for _, number := range mathrand.Perm(leaseNames) {
		if name := fmt.Sprintf("%s-%d", l.group, number); l.others[name].lease == nil {
			return name
		}
	}
	return ""
}

// removeStale deletes the Leases of replicas that ended without doing so.
func (l *leases) removeStale(ctx context.Context) {
	for name, seen := range l.others {
		if time.Since(seen.changed) > 2*durationOf(seen.lease) {
			// This fails if another replica has deleted the Lease first, or if its holder has just renewed it.
			err := l.client.Delete(ctx, name, *metav1.NewRVDeletionPrecondition(seen.lease.ResourceVersion))
			if err == nil {
				klog.InfoS("Removed a stale Lease", "lease", name)
				delete(l.others, name)
			}
		}
	}
}

// release deletes this replica's Lease, so that a withdrawn replica can take over at once. If that fails, the Lease
// expires.
func (l *leases) release(ctx context.Context) {
	if l.own == nil {
		return
	}
	sameLease := metav1.NewPreconditionDeleteOptions(string(l.own.UID))
	if err := l.client.Delete(ctx, l.own.Name, *sameLease); err != nil {
		klog.V(1).InfoS("Cannot delete this replica's Lease", "err", err)
	}
}
