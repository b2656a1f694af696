package readiness

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/metricsserver/metrics-server/test/harness/must"
)

const namespace = "monitoring"

// fakeCluster gives Leases resource versions and creates them on update, as kube-apiserver does.
type fakeCluster struct {
	*fake.Clientset
	// caller is the pod that the next SelfSubjectReview names, if any.
	caller atomic.Pointer[string]
	down   atomic.Bool
}

func newFakeCluster() *fakeCluster {
	c, version := &fakeCluster{Clientset: fake.NewSimpleClientset()}, 0
	c.PrependReactor("update", "leases", func(action clienttesting.Action) (bool, runtime.Object, error) {
		lease := action.(clienttesting.UpdateAction).GetObject().(*coordinationv1.Lease)
		version++
		lease.Namespace, lease.ResourceVersion = namespace, strconv.Itoa(version)
		err := c.Tracker().Update(action.GetResource(), lease, namespace)
		if apierrors.IsNotFound(err) {
			err = c.Tracker().Add(lease)
		}
		return true, lease, err
	})
	c.PrependReactor("create", "selfsubjectreviews", func(clienttesting.Action) (bool, runtime.Object, error) {
		var review authenticationv1.SelfSubjectReview
		if pod := c.caller.Swap(nil); pod != nil {
			review.Status.UserInfo = authenticationv1.UserInfo{
				Username: serviceaccount.MakeUsername(namespace, "server"),
				Extra:    map[string]authenticationv1.ExtraValue{serviceaccount.PodNameKey: {*pod}},
			}
		}
		return true, &review, nil
	})
	c.PrependReactor("*", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		return c.down.Load(), nil, errors.New("kube-apiserver is down")
	})
	return c
}

// nextRunsIn makes the next replica a pod of a Deployment.
func (c *fakeCluster) nextRunsIn(t *testing.T, deployment, revision string) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: deployment + "-" + revision + "-pod", UID: "uid",
		Labels: map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: revision},
		OwnerReferences: []metav1.OwnerReference{
			{Kind: "ReplicaSet", Name: deployment + "-" + revision, Controller: new(true)},
		},
	}}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	if err := c.Tracker().Add(pod); err != nil {
		t.Fatal(err)
	}
	c.caller.Store(&pod.Name)
}

func (c *fakeCluster) leases(t *testing.T) []coordinationv1.Lease {
	list, err := c.CoordinationV1().Leases(namespace).List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return list.Items
}

type testReplica struct {
	*Replica
	covered, withdrawals atomic.Int32
	stop                 context.CancelFunc
}

// start returns once the replica has done all that it can at once. Changes are made to it before it runs.
func (c *fakeCluster) start(t *testing.T, covered int32, changes ...func(*Replica)) *testReplica {
	r := &testReplica{}
	r.covered.Store(covered)
	r.Replica = New(Config{
		Client: c, GracePeriod: gracePeriod, LeaseNamespace: namespace, LeaseName: "server", Service: "server",
		Prerequisites: func() error { return nil }, Nodes: func() int { return 50 },
		Progress: func() Progress { return Progress{AnyValues: true} },
		Covered:  func() int { return int(r.covered.Load()) }, Withdrew: func() { r.withdrawals.Add(1) },
	})
	r.whoAnswers = func(context.Context) answerer { return anotherReplica }
	for _, change := range changes {
		change(r.Replica)
	}
	ctx, stop := context.WithCancel(t.Context())
	r.stop = stop
	go r.Run(ctx)
	synctest.Wait()
	return r
}

// behavior is what clients see of a replica.
type behavior struct{ ready, closesConnections bool }

func isServing() behavior   { return behavior{ready: true} }
func isWithdrawn() behavior { return behavior{closesConnections: true} }

// expect lets some time pass, and then checks the replica's behavior.
func (r *testReplica) expect(t *testing.T, after time.Duration, want behavior) {
	t.Helper()
	time.Sleep(after)
	synctest.Wait()
	response := httptest.NewRecorder()
	r.Wrap(http.NotFoundHandler()).ServeHTTP(response,
		httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	got := behavior{ready: r.Check() == nil, closesConnections: response.Header().Get("Connection") == "close"}
	if got != want {
		t.Errorf("got %+v (%v), want %+v", got, r.Check(), want)
	}
}

func TestWhenAReplicaHasWarmedUp(t *testing.T) {
	const never = time.Hour
	for name, c := range map[string]struct {
		progress Progress
		who      answerer
		noNodes  bool
		missing  error
		after    time.Duration
	}{
		"all nodes gave values": {progress: Progress{AnyValues: true}, who: anotherReplica},
		"a prerequisite is missing": {
			progress: Progress{AnyValues: true}, missing: errStarting, after: never,
		},
		"a node is slow": {
			progress: Progress{AnyValues: true, Unsettled: 1}, who: nobody, after: maxWarmUp,
		},
		"second samples are due, and a peer serves": {
			progress: Progress{AnyValues: true, Warming: 1}, who: anotherReplica, after: maxWarmUp,
		},
		"second samples are due, and no peer serves": {progress: Progress{AnyValues: true, Warming: 1}, who: nobody},
		"all kubelets fail, and a peer serves":       {who: anotherReplica, after: never},
		"all kubelets fail, and no peer serves":      {who: nobody},
		"the cluster has no nodes":                   {who: anotherReplica, noNodes: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newFakeCluster().start(t, 0, func(r *Replica) {
					r.config.Prerequisites = func() error { return c.missing }
					if c.noNodes {
						r.config.Nodes = func() int { return 0 }
					}
					r.config.Progress = func() Progress { return c.progress }
					r.whoAnswers = func(context.Context) answerer { return c.who }
				})
				if c.after > 0 {
					r.expect(t, c.after-1, behavior{ready: false})
				}
				r.expect(t, min(c.after, 1), behavior{ready: c.after < never})
			})
		})
	}
}

func TestAWithdrawnOrStoppingReplicaClosesItsConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster()
		healthy, cutOff := c.start(t, 50), c.start(t, 50)
		healthy.expect(t, time.Minute, isServing())
		cutOff.covered.Store(0)
		cutOff.expect(t, gracePeriod, isServing())
		cutOff.expect(t, gracePeriod/3, isWithdrawn())
		healthy.expect(t, time.Hour, isServing())
		if healthy.withdrawals.Load() != 0 || cutOff.withdrawals.Load() != 1 {
			t.Errorf("they withdrew %d and %d times", healthy.withdrawals.Load(), cutOff.withdrawals.Load())
		}
		healthy.stop()
		healthy.expect(t, 0, behavior{ready: true, closesConnections: true})
		cutOff.expect(t, gracePeriod/3, isServing())
		if leases := c.leases(t); len(leases) != 1 {
			t.Errorf("%d Leases are left", len(leases))
		}
	})
}

func TestEveryReplicaServesWhileLeasesCannotBeRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster()
		best, behind := c.start(t, 50), c.start(t, 0)
		behind.expect(t, time.Minute, isWithdrawn())
		c.down.Store(true)
		best.covered.Store(0)
		behind.expect(t, leaseMemory, isWithdrawn())
		behind.expect(t, gracePeriod/3, isServing())
		best.expect(t, 0, isServing())
	})
}

func TestReplicasCompareOnlyWithinTheirInstall(t *testing.T) {
	for name, c := range map[string]struct {
		deployment string
		change     func(*Replica)
		want       behavior
	}{
		"a replica of the next revision is compared": {
			deployment: "server", change: func(*Replica) {}, want: isWithdrawn(),
		},
		"a replica of another Deployment is not compared": {
			deployment: "other", change: func(*Replica) {}, want: isServing(),
		},
		"a replica behind another Service is not compared": {
			deployment: "server", change: func(r *Replica) { r.leases.install = "other" }, want: isServing(),
		},
		"a replica with another node selector is not compared": {
			deployment: "server", change: func(r *Replica) { r.leases.selector = "pool" }, want: isServing(),
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := newFakeCluster()
				cluster.nextRunsIn(t, "server", "1")
				cluster.start(t, 50)
				cluster.nextRunsIn(t, c.deployment, "2")
				cluster.start(t, 0, c.change).expect(t, time.Minute, c.want)
				for _, lease := range cluster.leases(t) {
					if len(lease.OwnerReferences) != 1 || lease.OwnerReferences[0].UID != "uid" {
						t.Errorf("%s would outlast its pod: %v", lease.Name, lease.OwnerReferences)
					}
				}
			})
		})
	}
}

func TestADeadReplicasLeaseStopsCountingAndGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster()
		dead := newLeases(Config{
			Client: c, GracePeriod: gracePeriod, LeaseNamespace: namespace, LeaseName: "server", Service: "server",
		})
		if err := dead.write(t.Context(), report{covered: 50, ready: true}); err != nil {
			t.Fatal(err)
		}
		r := c.start(t, 0)
		_, duration := dead.timing()
		r.expect(t, duration, isWithdrawn())
		r.expect(t, gracePeriod/3, isServing())
		r.expect(t, duration, isServing())
		if len(c.leases(t)) != 1 {
			t.Error("the stale Lease is left")
		}
	})
}

func TestOnlyThePeersLeaseIsBelieved(t *testing.T) {
	for name, c := range map[string]struct {
		// holder is the pod that the Lease names. The replica under test is server-1-pod.
		holder         string
		unready        bool
		covered        int32
		wantWithdrawal bool
	}{
		"a peer that covers more":             {holder: "server-2-pod", wantWithdrawal: true},
		"a peer that claims more than exists": {holder: "server-2-pod", covered: 50},
		"a replica that is not ready":         {holder: "server-2-pod", unready: true},
		"a pod of another Deployment":         {holder: "other-1-pod"},
		"a pod that does not exist":           {holder: "gone"},
		"the replica's own pod":               {holder: "server-1-pod"},
		"no pod":                              {},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := newFakeCluster()
				cluster.nextRunsIn(t, "other", "1")
				cluster.nextRunsIn(t, "server", "2")
				cluster.nextRunsIn(t, "server", "1")
				if c.unready {
					pods := cluster.CoreV1().Pods(namespace)
					pod := must.Get(pods.Get(t.Context(), c.holder, metav1.GetOptions{}))
					pod.Status.Conditions[0].Status = corev1.ConditionFalse
					must.Get(pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}))
				}
				claim := newLeases(Config{
					Client: cluster, GracePeriod: gracePeriod, LeaseNamespace: namespace, LeaseName: "server",
					Service: "server/server",
				})
				claim.pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: c.holder}}
				must.Succeed(t, claim.write(t.Context(), report{covered: 999_999, ready: true}))
				want := behavior{ready: !c.wantWithdrawal, closesConnections: c.wantWithdrawal}
				cluster.start(t, c.covered).expect(t, 2*gracePeriod, want)
			})
		})
	}
}

func TestALoneReplicaMakesFourRequestsAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster()
		lone := c.start(t, 50)
		c.ClearActions()
		lone.expect(t, 10*time.Minute, isServing())
		if requests := len(c.Actions()); requests != 40 {
			t.Errorf("it made %d requests in 10 minutes", requests)
		}
		// Its Lease still counts just before a renewal.
		time.Sleep(29 * time.Second)
		c.start(t, 0).expect(t, 0, isWithdrawn())
	})
}
