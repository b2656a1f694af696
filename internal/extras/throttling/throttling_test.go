package throttling

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/test/harness/fill"
)

const (
	uid      = "0b1c2d3e-0000-4000-8000-123456789abc"
	podPath  = "/kubepods/burstable/pod" + uid
	limited  = "resources: {limits: {cpu: 100m}}"
	oneApp   = "containers: [{name: app, " + limited + "}]"
	epoch    = 1_800_000_000
	atEpoch  = "2027-01-15T08:00:00Z"
	atMinute = "2027-01-15T08:01:00Z"
)

// line is one sample of a cgroup. Its time is in seconds after the epoch.
type line struct {
	container, path            string
	second, periods, throttled int
}

// app makes the line one of the container app, in the cgroup of its first instance.
func app(l line) line { return ofContainer("app", podPath+"/first", l) }

// podCgroup makes the line one of the pod's own cgroup.
func podCgroup(l line) line { return ofContainer("", podPath, l) }

func ofContainer(container, path string, l line) line {
	l.container, l.path = container, path
	return l
}

func response(lines ...line) string {
	var periods, throttled string
	for _, l := range lines {
		const format = "%s{container=%q,id=%q,image=\"a\",name=\"b\",namespace=\"ns\",pod=\"web\"} %d %d000\n"
		periods += fmt.Sprintf(format, periodsFamily, l.container, l.path, l.periods, epoch+l.second)
		throttled += fmt.Sprintf(format, throttledFamily, l.container, l.path, l.throttled, epoch+l.second)
	}
	return "other{a=\"b\"} 1\n# TYPE " + periodsFamily + " counter\n" + periods + "# HELP x\n" + throttled + "last 1\n"
}

func clusterWith(t *testing.T, spec, started string) (*inventory.Inventory, *inventory.Pod) {
	t.Helper()
	var pod corev1.Pod
	object := fmt.Sprintf(`{metadata: {namespace: ns, name: web, uid: %s}, spec: {nodeName: a, %s},
  status: {phase: Running, containerStatuses: [{name: app, state: {running: {startedAt: %q}}}]}}`, uid, spec, started)
	if err := yaml.Unmarshal([]byte(object), &pod); err != nil {
		t.Fatal(err)
	}
	nodes, inv := []*corev1.Node{{}, {}}, inventory.New(inventory.Options{})
	nodes[0].Name, nodes[1].Name = "a", "empty"
	fill.Inventory(inv, nodes, []*corev1.Pod{&pod})
	for record := range inv.Pods(inventory.PodQuery{}) {
		return inv, record
	}
	t.Fatal("the pod was not kept")
	return nil, nil
}

func answering(body io.Reader) Fetch {
	return func(_ context.Context, _, _, _ string, read func(io.Reader) error) (reason.Reason, error) {
		return reason.KubeletUnreachable, read(body)
	}
}

// hasValue compares everything but the time.
func hasValue(got, want Value) bool {
	got.Time = 0
	return got == want
}

func TestAPodsRatio(t *testing.T) {
	const (
		systemd   = "/kubepods.slice/kubepods-pod0b1c2d3e_0000_4000_8000_123456789abc.slice/cri-containerd-1.scope"
		otherPod  = "/kubepods/pod99999999-0000-4000-8000-123456789abc/x"
		twoLimits = "containers: [{name: app, " + limited + "}, {name: proxy, " + limited + "}, {name: free}]"
	)
	appAt := func(path string, l line) line { return ofContainer("app", path, l) }
	restarted := func(l line) line { return appAt(podPath+"/second", l) }
	proxy := func(l line) line { return ofContainer("proxy", podPath+"/proxy", l) }
	sandbox := func(l line) line { return ofContainer("", podPath+"/pause", l) }
	overAMinute := func(ratio float64) Value { return Value{Ratio: ratio, Window: time.Minute} }

	// Between these two, 86 of 100 periods are throttled.
	first := app(line{periods: 100, throttled: 100})
	second := app(line{second: 60, periods: 200, throttled: 186})
	idle := app(line{second: 60, periods: 100, throttled: 100})
	waitsForSample := Value{Reason: reason.WaitingForSecondSample}
	waitsForScrape := Value{Reason: reason.WaitingForScrape}
	invalid := Value{Reason: reason.InvalidSample}

	for name, c := range map[string]struct {
		// By default, the pod has one container with a limit, which started at the epoch.
		spec, started string
		responses     [][]line
		want          Value
	}{
		"before the first response there is no ratio": {want: waitsForScrape},
		"one sample gives no ratio":                   {responses: [][]line{{first}}, want: waitsForSample},
		"two samples give a ratio": {
			responses: [][]line{{first}, {second}}, want: overAMinute(0.86),
		},
		"a repeated sample keeps the ratio": {
			responses: [][]line{{first}, {second}, {second}}, want: overAMinute(0.86),
		},
		"an idle container is not throttled": {responses: [][]line{{first}, {idle}}, want: overAMinute(0)},
		"the paths of the systemd driver are understood": {
			responses: [][]line{{appAt(systemd, first)}, {appAt(systemd, second)}}, want: overAMinute(0.86),
		},
		"a path without a UID is matched by name": {
			responses: [][]line{{appAt("abc", first)}, {appAt("abc", second)}}, want: overAMinute(0.86),
		},
		"another pod of the same name is ignored": {
			responses: [][]line{{appAt(otherPod, first)}, {appAt(otherPod, second)}}, want: waitsForScrape,
		},
		"another pod of the same name is ignored with the systemd driver": {
			responses: [][]line{{appAt(strings.Replace(systemd, "0b", "ff", 1), first)}}, want: waitsForScrape,
		},
		"a new cgroup starts again": {responses: [][]line{{first}, {restarted(second)}}, want: waitsForSample},
		"a restart that only the pod's status shows starts again": {
			started: atMinute, responses: [][]line{{first}, {second}}, want: waitsForSample,
		},
		"a counter reset starts again": {
			responses: [][]line{{first}, {app(line{second: 60, periods: 50, throttled: 10})}}, want: waitsForSample,
		},
		"a clock that is set back starts again": {
			responses: [][]line{{app(line{second: 90, periods: 100, throttled: 100})}, {second}}, want: waitsForSample,
		},
		"a ratio above 1 is invalid": {responses: [][]line{{app(line{periods: 100})}, {second}}, want: invalid},
		"a negative counter is invalid": {
			responses: [][]line{{first}, {app(line{second: 60, periods: 200, throttled: -1})}}, want: invalid,
		},
		"a cgroup that is no longer reported has no ratio": {
			responses: [][]line{{first}, {second}, {}}, want: waitsForScrape,
		},
		"a container without a limit has no ratio": {
			spec: "containers: [{name: app}]", responses: [][]line{{first}, {second}},
			want: Value{Reason: reason.NoCPULimit},
		},
		"a pod waits for all containers with a limit": {
			spec: twoLimits, responses: [][]line{{first}, {second, proxy(second)}}, want: waitsForSample,
		},
		"a pod has the ratio of its worst container": {
			spec:      twoLimits,
			responses: [][]line{{first, proxy(first)}, {second, proxy(line{second: 30, periods: 200, throttled: 190})}},
			want:      Value{Ratio: 0.9, Window: 30 * time.Second},
		},
		"two instances that both ran are ambiguous": {
			responses: [][]line{{first, restarted(first)}, {second, restarted(second)}},
			want:      Value{Reason: reason.AmbiguousSample},
		},
		"the cgroup of an instance that has ended is ignored": {
			responses: [][]line{{first, restarted(first)}, {idle, restarted(second)}}, want: overAMinute(0.86),
		},
		"the pod's cgroup takes all the throttling": {
			responses: [][]line{
				{app(line{}), podCgroup(line{})},
				{app(line{second: 60, periods: 600}), podCgroup(line{second: 60, periods: 600, throttled: 594})},
			},
			want: overAMinute(0.99),
		},
		"the container's cgroup takes most of the throttling": {
			responses: [][]line{
				{app(line{}), podCgroup(line{})},
				{
					app(line{second: 60, periods: 600, throttled: 540}),
					podCgroup(line{second: 60, periods: 600, throttled: 60}),
				},
			},
			want: overAMinute(0.9),
		},
		"an idle container does not get its pod's throttling": {
			responses: [][]line{
				{first, podCgroup(line{})},
				{idle, podCgroup(line{second: 60, periods: 600, throttled: 600})},
			},
			want: overAMinute(0),
		},
		"a container waits for the second sample of the pod's cgroup": {
			responses: [][]line{{first}, {second, podCgroup(second)}}, want: waitsForSample,
		},
		"a pod-level limit gives the ratio of the pod's cgroup, not of the sandbox": {
			spec: "containers: [{name: app}], " + limited,
			responses: [][]line{
				{first, podCgroup(line{}), sandbox(line{})},
				{
					second, podCgroup(line{second: 60, periods: 100, throttled: 95}),
					sandbox(line{second: 60, periods: 10, throttled: 10}),
				},
			},
			want: overAMinute(0.95),
		},
	} {
		t.Run(name, func(t *testing.T) {
			inv, pod := clusterWith(t, cmp.Or(c.spec, oneApp), cmp.Or(c.started, atEpoch))
			store := NewStore(time.Minute)
			for _, lines := range c.responses {
				store.poll(t.Context(), inv, "a", answering(strings.NewReader(response(lines...))))
			}
			got := store.Of(pod, sample.Now()).Worst
			if !hasValue(got, c.want) {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
		})
	}
}

func TestAValueOutlastsOneFailureAndThenGivesItsReason(t *testing.T) {
	good := response(app(line{second: 120, periods: 300, throttled: 200}))
	broken := iotest.ErrReader(errors.New("broken"))
	for want, body := range map[reason.Reason]io.Reader{
		reason.KubeletUnreachable: io.MultiReader(strings.NewReader(good[:60]), broken),
		reason.BadReply:           strings.NewReader(periodsFamily + "{a=} 1\n"),
		reason.ReplyTooLarge:      strings.NewReader(strings.Repeat(periodsFamily+"{} 1\n", maxLines+1)),
	} {
		inv, pod := clusterWith(t, oneApp, atEpoch)
		store := NewStore(15 * time.Second)
		for _, body := range []io.Reader{
			strings.NewReader(response(app(line{}))),
			strings.NewReader(response(app(line{second: 60, periods: 10, throttled: 5}))),
			body,
		} {
			store.poll(t.Context(), inv, "a", answering(body))
		}
		soon, later := store.Of(pod, sample.Now().Add(2*time.Minute)), store.Of(pod, sample.Now().Add(3*time.Minute))
		if !hasValue(soon.Containers[0].Value, Value{Ratio: 0.5, Window: time.Minute}) || later.Worst.Reason != want {
			t.Errorf("got %+v and then %+v, want %s", soon, later, want)
		}
	}
}

func TestAKubeletWithoutCountersIsNotBlamed(t *testing.T) {
	// With PodAndContainerStatsFromCRI, some runtimes give a container only its ID.
	const onlyIDs = periodsFamily + `{id="abc"} 1 1800000000000` + "\n"
	for name, body := range map[string]string{"no quotas": response(), "no names": onlyIDs} {
		inv, pod := clusterWith(t, oneApp, atEpoch)
		store := NewStore(time.Minute)
		store.record("a", nil, sample.Now().Add(-time.Minute))
		store.poll(t.Context(), inv, "a", answering(strings.NewReader(body)))
		got := store.Of(pod, sample.Now()).Worst.Reason
		if got != reason.NoThrottlingStats {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestOnlyTheTwoFamiliesAreRead(t *testing.T) {
	// This line belongs to another family. Its second part looks like the start of one of our lines.
	long := strings.Repeat("x", maxLineBytes) + periodsFamily + "{} 1\n"
	body := io.MultiReader(strings.NewReader(long+response(app(line{}))), iotest.ErrReader(errors.New("read too far")))
	r := newReader()
	err := r.keepFamilies(body)
	if err != nil || strings.Count(r.kept.String(), "\n") != 2 {
		t.Errorf("got %v and %v", &r.kept, err)
	}
	err = r.keepFamilies(strings.NewReader(periodsFamily + "{" + long))
	if !errors.Is(err, errTooLarge) {
		t.Errorf("with too long a line, got %v", err)
	}
}

func TestEachNodeWithALimitIsAskedOnceAMinute(t *testing.T) {
	inv, _ := clusterWith(t, oneApp, atEpoch)
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		asked, store := map[string]int{}, NewStore(15*time.Second)
		store.fail("deleted", reason.KubeletTimeout)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		store.Run(ctx, inv,
			func(ctx context.Context, node, path, query string, _ func(io.Reader) error) (reason.Reason, error) {
				mu.Lock()
				asked[node+path+"?"+query]++
				mu.Unlock()
				<-ctx.Done()
				return reason.KubeletTimeout, ctx.Err()
			})
		want := "a/metrics/cadvisor?name%5B%5D=" + periodsFamily + "&name%5B%5D=" + throttledFamily
		if _, kept := store.stateOf("deleted"); len(asked) != 1 || asked[want] != 5 || kept {
			t.Errorf("asked %v; the deleted node is kept: %t", asked, kept)
		}
	})
}
