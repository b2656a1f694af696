package throttling

import (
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

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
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

// line is a cgroup's counters, some seconds after the epoch.
type line struct {
	container, path            string
	second, periods, throttled int
}

func app(second, periods, throttled int) line {
	return line{"app", podPath + "/first", second, periods, throttled}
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
	inv.Load(nodes, []*corev1.Pod{&pod})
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

func describe(v Value) string {
	if v.Reason != reason.None {
		return v.Reason.String()
	}
	return fmt.Sprint(v.Ratio, " in ", v.Window)
}

func TestAPodsRatio(t *testing.T) {
	at := func(path string, l line) line { l.path = path; return l }
	as := func(container string, l line) line { l.container = container; return at(podPath+"/"+container, l) }
	first, second := app(0, 100, 100), app(60, 200, 186)
	const (
		systemd = "/kubepods.slice/kubepods-pod0b1c2d3e_0000_4000_8000_123456789abc.slice/cri-containerd-1.scope"
		other   = "/kubepods/pod99999999-0000-4000-8000-123456789abc/x"
		two     = "containers: [{name: app, " + limited + "}, {name: proxy, " + limited + "}, {name: free}]"
		waiting = "waiting_for_second_sample"
	)
	successor := podPath + "/second"
	for name, c := range map[string]struct {
		spec, started string
		responses     [][]line
		want          string
	}{
		"nothing yet":           {oneApp, atEpoch, nil, "waiting_for_scrape"},
		"one sample":            {oneApp, atEpoch, [][]line{{first}}, waiting},
		"two samples":           {oneApp, atEpoch, [][]line{{first}, {second}}, "0.86 in 1m0s"},
		"the same sample again": {oneApp, atEpoch, [][]line{{first}, {second}, {second}}, "0.86 in 1m0s"},
		"idle":                  {oneApp, atEpoch, [][]line{{first}, {app(60, 100, 100)}}, "0 in 1m0s"},
		"the systemd driver": {oneApp, atEpoch,
			[][]line{{at(systemd, first)}, {at(systemd, second)}}, "0.86 in 1m0s"},
		"another pod, with systemd": {oneApp, atEpoch,
			[][]line{{at(strings.Replace(systemd, "0b", "ff", 1), first)}}, "waiting_for_scrape"},
		"no UID in the path": {oneApp, atEpoch,
			[][]line{{at("abc", first)}, {at("abc", second)}}, "0.86 in 1m0s"},
		"another pod of a name": {oneApp, atEpoch,
			[][]line{{at(other, first)}, {at(other, second)}}, "waiting_for_scrape"},
		"a restart":           {oneApp, atEpoch, [][]line{{first}, {at(successor, second)}}, waiting},
		"a restart in status": {oneApp, atMinute, [][]line{{first}, {second}}, waiting},
		"counters that fall":  {oneApp, atEpoch, [][]line{{first}, {app(60, 50, 10)}}, waiting},
		"a clock set back":    {oneApp, atEpoch, [][]line{{app(90, 100, 100)}, {second}}, waiting},
		"over 100%":           {oneApp, atEpoch, [][]line{{app(0, 100, 0)}, {second}}, "invalid_sample"},
		"a negative counter":  {oneApp, atEpoch, [][]line{{first}, {app(60, 200, -1)}}, "invalid_sample"},
		"no longer reported":  {oneApp, atEpoch, [][]line{{first}, {second}, {}}, "waiting_for_scrape"},
		"no limit": {"containers: [{name: app}]", atEpoch,
			[][]line{{first}, {second}}, "no_cpu_limit"},
		"one container is new": {two, atEpoch, [][]line{{first}, {second, as("proxy", second)}}, waiting},
		"the worse of two": {two, atEpoch,
			[][]line{{first, as("proxy", first)}, {second, as("proxy", app(30, 200, 190))}}, "0.9 in 30s"},
		"two instances that run": {oneApp, atEpoch,
			[][]line{{first, at(successor, first)}, {second, at(successor, second)}}, "ambiguous_sample"},
		"an instance that lingers": {
			oneApp, atEpoch,
			[][]line{{first, at(successor, first)}, {app(60, 100, 100), at(successor, second)}}, "0.86 in 1m0s",
		},
		"the pod's cgroup takes all the throttling": {oneApp, atEpoch, [][]line{
			{app(0, 0, 0), {"", podPath, 0, 0, 0}}, {app(60, 600, 0), {"", podPath, 60, 600, 594}},
		}, "0.99 in 1m0s"},
		"the container's cgroup takes most of the throttling": {oneApp, atEpoch, [][]line{
			{app(0, 0, 0), {"", podPath, 0, 0, 0}}, {app(60, 600, 540), {"", podPath, 60, 600, 60}},
		}, "0.9 in 1m0s"},
		"an idle container does not suffer from its pod's throttling": {oneApp, atEpoch, [][]line{
			{app(0, 5, 0), {"", podPath, 0, 0, 0}}, {app(60, 5, 0), {"", podPath, 60, 600, 600}},
		}, "0 in 1m0s"},
		"the pod's cgroup has only one sample": {oneApp, atEpoch, [][]line{
			{app(0, 0, 0)}, {app(60, 600, 0), {"", podPath, 60, 600, 600}},
		}, waiting},
		"a pod-level limit, and a sandbox": {"containers: [{name: app}], " + limited, atEpoch, [][]line{
			{first, {"", podPath, 0, 0, 0}, {"", podPath + "/pause", 0, 0, 0}},
			{second, {"", podPath, 60, 100, 95}, {"", podPath + "/pause", 60, 10, 10}},
		}, "0.95 in 1m0s"},
	} {
		inv, pod := clusterWith(t, c.spec, c.started)
		store := NewStore(time.Minute)
		for _, lines := range c.responses {
			store.poll(t.Context(), inv, "a", answering(strings.NewReader(response(lines...))))
		}
		if got := describe(store.Of(pod, sample.Now()).Worst); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestAValueOutlastsOneFailureAndThenGivesItsReason(t *testing.T) {
	good, broken := response(app(120, 300, 200)), iotest.ErrReader(errors.New("broken"))
	for want, body := range map[string]io.Reader{
		"kubelet_unreachable": io.MultiReader(strings.NewReader(good[:60]), broken),
		"bad_reply":           strings.NewReader(periodsFamily + "{a=} 1\n"),
		"reply_too_large":     strings.NewReader(strings.Repeat(periodsFamily+"{} 1\n", maxLines+1)),
	} {
		inv, pod := clusterWith(t, oneApp, atEpoch)
		store := NewStore(15 * time.Second)
		for _, body := range []io.Reader{
			strings.NewReader(response(app(0, 0, 0))), strings.NewReader(response(app(60, 10, 5))), body,
		} {
			store.poll(t.Context(), inv, "a", answering(body))
		}
		soon, later := store.Of(pod, sample.Now().Add(2*time.Minute)), store.Of(pod, sample.Now().Add(3*time.Minute))
		if describe(soon.Containers[0].Value) != "0.5 in 1m0s" || describe(later.Worst) != want {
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
		got := describe(store.Of(pod, sample.Now()).Worst)
		if got != "no_throttling_stats" {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestOnlyTheTwoFamiliesAreRead(t *testing.T) {
	// The long line of another family goes on with what looks like one of ours.
	long := strings.Repeat("x", maxLineBytes) + periodsFamily + "{} 1\n"
	body := io.MultiReader(strings.NewReader(long+response(app(0, 1, 1))), iotest.ErrReader(errors.New("read too far")))
	r := newReader()
	if err := r.keepFamilies(body); err != nil || strings.Count(r.kept.String(), "\n") != 2 {
		t.Errorf("got %v and %v", &r.kept, err)
	}
	if err := r.keepFamilies(strings.NewReader(periodsFamily + "{" + long)); !errors.Is(err, errTooLarge) {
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
