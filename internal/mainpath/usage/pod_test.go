package usage

import (
	"maps"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// millicores has the CPU use of each container, by name.
type millicores map[string]int64

func bothContainers() millicores { return millicores{"app": 10, "side": 20} }

// podCase is what happens to the scene's pod, and what must be served afterwards.
type podCase struct {
	name string
	// arrange changes the pod and scrapes nodes. The inventory then gets the pod's final state.
	arrange func(*scene)
	// A case sets either wantMillicores or wantReason. wantDetail is checked only if it is set.
	wantMillicores millicores
	wantReason     reason.Reason
	wantDetail     string
}

func runPodCases(t *testing.T, cases []podCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { synctest.Test(t, c.check) })
	}
}

func (c podCase) check(t *testing.T) {
	s := newScene()
	c.arrange(s)
	s.updatePod()

	item, absence := only(t, s.Pods)
	if absence.Reason != c.wantReason || c.wantDetail != "" && absence.Detail != c.wantDetail {
		t.Fatalf("got the absence %+v, want %s %s", absence, c.wantReason, c.wantDetail)
	}
	if absence.Reason != reason.None {
		return
	}
	got := millicores{}
	for _, container := range item.Usages {
		got[container.Name.Value()] = container.NanoCores / 1e6
	}
	if !maps.Equal(got, c.wantMillicores) {
		t.Errorf("got %v, want %v", got, c.wantMillicores)
	}
}

func terminated() corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
}

func waiting() corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}}
}

func (s *scene) makeMirrorPod(ownUID, staticUID types.UID) {
	s.pod.UID = ownUID
	s.pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: string(staticUID)}
}

// scrapeTwiceWithoutStart gives the container "side" a window, from two samples that have no start time.
func (s *scene) scrapeTwiceWithoutStart(first sample.Time, windowSeconds int64) {
	side := s.side()
	side.Start, side.Time = 0, first
	s.scrape(s.app(), side)
	s.scrape(s.app(), later(windowSeconds, side))
}

func TestAPodIsServedOnlyIfEveryRunningContainerHasAValue(t *testing.T) {
	runPodCases(t, []podCase{
		{
			name:           "both containers are reported",
			arrange:        func(s *scene) { s.scrape(s.app(), s.side()) },
			wantMillicores: bothContainers(),
		},
		{
			name:       "the node has not been scraped",
			arrange:    func(*scene) {},
			wantReason: reason.WaitingForScrape,
		},
		{
			name:       "one container is not reported",
			arrange:    func(s *scene) { s.scrape(s.app()) },
			wantReason: reason.NotReported,
			wantDetail: "container side, which has only just started",
		},
		{
			name: "one container is still not reported after some minutes",
			arrange: func(s *scene) {
				s.updatePod()
				time.Sleep(newFor)
				s.scrape(s.app())
			},
			wantReason: reason.NotReported,
			wantDetail: "container side",
		},
		{
			name:       "one container has only zeros",
			arrange:    func(s *scene) { s.scrape(s.app(), withOnlyZeros(s.side())) },
			wantReason: reason.RuntimeReportsNothing,
		},
		{
			name: "a sidecar is not reported",
			arrange: func(s *scene) {
				always := corev1.ContainerRestartPolicyAlways
				s.pod.Spec.InitContainers = []corev1.Container{{Name: "mesh", RestartPolicy: &always}}
				s.scrape(s.app(), s.side())
			},
			wantReason: reason.NotReported,
		},
		{
			name: "a sandboxed pod is reported without containers",
			arrange: func(s *scene) {
				s.pod.Spec.RuntimeClassName = new("gvisor")
				s.updatePod()
				time.Sleep(newFor)
				s.record("a", &sample.Report{EmptyPods: []sample.Hash{s.app().Key.Pod}})
			},
			wantReason: reason.SandboxedRuntime,
			wantDetail: "container app, RuntimeClass gvisor",
		},
	})
}

func TestOnlyRunningContainersAreServed(t *testing.T) {
	runPodCases(t, []podCase{
		{
			name: "a finished container is left out",
			arrange: func(s *scene) {
				s.setState("side", terminated())
				s.scrape(s.app(), s.side())
			},
			wantMillicores: millicores{"app": 10},
		},
		{
			name: "a finished init container is left out",
			arrange: func(s *scene) {
				s.pod.Spec.InitContainers = []corev1.Container{{Name: "init"}}
				s.pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "init", State: terminated()}}
				s.scrape(s.app(), s.side(), withOnlyZeros(s.sampleOf("init", 0)))
			},
			wantMillicores: bothContainers(),
		},
		{
			name:           "a container that is not in the spec is left out",
			arrange:        func(s *scene) { s.scrape(s.app(), s.side(), s.sampleOf("POD", 5)) },
			wantMillicores: bothContainers(),
		},
		{
			name: "no container runs",
			arrange: func(s *scene) {
				s.setState("side", terminated())
				s.setState("app", waiting())
				s.scrape(s.app(), s.side())
			},
			wantReason: reason.NotRunning,
		},
		{
			name: "a Pending pod has no container statuses yet",
			arrange: func(s *scene) {
				s.pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
				s.scrape(s.app(), s.side())
			},
			wantReason: reason.NotRunning,
		},
		{
			name: "a Pending pod runs an init container",
			arrange: func(s *scene) {
				s.pod.Spec.InitContainers = []corev1.Container{{Name: "init"}}
				s.pod.Status = corev1.PodStatus{
					Phase:                 corev1.PodPending,
					InitContainerStatuses: []corev1.ContainerStatus{{Name: "init", State: runningSince(startTime)}},
				}
				s.scrape(s.sampleOf("init", 30))
			},
			wantMillicores: millicores{"init": 30},
		},
		{
			name: "a container that has just crashed is left out",
			arrange: func(s *scene) {
				s.updatePod()
				s.scrape(s.app(), s.side())
				s.setState("side", waiting())
				s.updatePod()
				s.scrape(later(15, s.app()), later(15, s.side()))
			},
			wantMillicores: millicores{"app": 10},
		},
		{
			name: "a container that keeps using CPU is served, although its status is Waiting",
			arrange: func(s *scene) {
				s.setState("side", waiting())
				s.updatePod()
				for second := int64(0); second <= 90; second += 15 {
					s.scrape(later(second, s.app()), later(second, s.side()))
					time.Sleep(15 * time.Second)
				}
			},
			wantMillicores: bothContainers(),
		},
	})
}

func TestAZeroWorkingSetIsServedOnlyIfMemoryStatsWork(t *testing.T) {
	runPodCases(t, []podCase{
		{
			name: "it is repeated while the other container has memory",
			arrange: func(s *scene) {
				s.scrape(s.app(), withoutMemory(s.side()))
				s.scrape(s.app(), later(10, withoutMemory(s.side())))
			},
			wantMillicores: bothContainers(),
		},
		{
			name: "it follows a real value, and the other container still has memory",
			arrange: func(s *scene) {
				s.scrape(s.app(), s.side())
				s.scrape(s.app(), later(10, withoutMemory(s.side())))
				s.scrape(later(15, s.app()), later(20, withoutMemory(s.side())))
			},
			wantMillicores: bothContainers(),
		},
		{
			name:       "no container has memory",
			arrange:    func(s *scene) { s.scrape(withoutMemory(s.app()), withoutMemory(s.side())) },
			wantReason: reason.ZeroWorkingSet,
		},
		{
			name: "it was sampled before memory stats came back",
			arrange: func(s *scene) {
				s.scrape(withoutMemory(s.app()), withoutMemory(s.side()))
				s.scrape(later(15, s.app()), later(10, withoutMemory(s.side())))
			},
			wantReason: reason.WaitingForSecondSample,
		},
		{
			name: "it was reported before the other container's first sample",
			arrange: func(s *scene) {
				s.scrape(withoutMemory(s.side()))
				s.scrape(s.app(), withoutMemory(s.side()))
			},
			wantReason: reason.WaitingForSecondSample,
		},
		{
			name: "it is first reported after the other container's last sample",
			arrange: func(s *scene) {
				s.scrape(s.app())
				s.scrape(s.app(), withoutMemory(s.side()))
			},
			wantReason: reason.WaitingForSecondSample,
		},
		{
			name: "it came with a repeated sample of the other container that lacked memory",
			arrange: func(s *scene) {
				s.scrape(s.app())
				s.scrape(withoutMemory(s.app()), withoutMemory(s.side()))
				s.scrape(later(15, s.app()), withoutMemory(s.side()))
			},
			wantReason: reason.WaitingForSecondSample,
		},
	})
}

func TestAValueFromBeforeARestartIsNotServed(t *testing.T) {
	runPodCases(t, []podCase{
		{
			name: "the container restarted after the sample",
			arrange: func(s *scene) {
				s.updatePod()
				s.scrape(s.app(), s.side())
				s.setState("side", runningSince(sampleTime+2000))
			},
			wantReason: reason.WaitingForSecondSample,
		},
		{
			name: "the old instance's last sample arrives after the status has shown the restart",
			arrange: func(s *scene) {
				s.updatePod()
				s.scrape(s.app(), s.side())
				s.setState("side", runningSince(sampleTime+20_000))
				s.updatePod()
				s.scrape(later(15, s.app()), later(15, s.side()))
			},
			wantReason: reason.WaitingForSecondSample,
		},
		{
			name: "the container restarted within the window, and the sample has the old start time",
			arrange: func(s *scene) {
				s.updatePod()
				s.scrape(s.app(), s.side())
				s.setState("side", runningSince(sampleTime-5000))
			},
			wantReason: reason.WaitingForSecondSample,
		},
		{
			name: "samples have no start times, and the container did not restart",
			arrange: func(s *scene) {
				s.updatePod()
				s.scrapeTwiceWithoutStart(sampleTime-10_000, 10)
			},
			wantMillicores: bothContainers(),
		},
		{
			name: "samples have no start times, and the container restarted within the window",
			arrange: func(s *scene) {
				s.updatePod()
				s.scrapeTwiceWithoutStart(sampleTime-10_000, 10)
				s.setState("side", runningSince(sampleTime-5000))
			},
			wantReason: reason.WaitingForSecondSample,
		},
		{
			name: "samples have no start times, and the container restarted in the window's first second",
			arrange: func(s *scene) {
				s.updatePod()
				s.scrapeTwiceWithoutStart(sampleTime+200, 15)
				s.setState("side", runningSince(sampleTime+700))
			},
			wantReason: reason.WaitingForSecondSample,
		},
		{
			name: "the new instance is sampled in its first second, before the status shows it",
			arrange: func(s *scene) {
				s.updatePod()
				side := s.side()
				side.Start, side.Time, side.Counter = sampleTime-300, sampleTime+200, 1e6
				s.scrape(s.app(), side)
				s.scrape(s.app(), later(15, side))
				s.setState("side", runningSince(sampleTime+100))
			},
			wantMillicores: bothContainers(),
		},
	})
}

func TestAPodNeverGetsTheValuesOfAnEarlierPodOfItsName(t *testing.T) {
	runPodCases(t, []podCase{
		{
			name: "only the earlier pod is reported",
			arrange: func(s *scene) {
				s.scrape(s.app(), s.side())
				s.pod.UID = "new"
			},
			wantReason: reason.NotReported,
		},
		{
			name: "both pods are reported",
			arrange: func(s *scene) {
				oldApp, oldSide := s.sampleOf("app", 1), s.sampleOf("side", 2)
				s.pod.UID = "new"
				s.scrape(oldApp, s.app(), s.side(), oldSide)
			},
			wantMillicores: bothContainers(),
		},
		{
			name: "samples have no UIDs, and the earlier pod was reported before it was deleted",
			arrange: func(s *scene) {
				s.updatePod()
				s.scrape(withoutUID(s.app()), withoutUID(s.side()))
				s.Inventory.DeletePod(s.pod.Namespace, s.pod.Name)
				s.pod.UID = "new"
				s.pod.Status.StartTime = new(Timestamp(sampleTime - 60_000))
			},
			wantReason: reason.NotReported,
		},
		{
			name: "samples have no UIDs, and the earlier pod is reported after it was replaced",
			arrange: func(s *scene) {
				s.updatePod()
				s.pod.UID = "new"
				s.pod.Status.StartTime = new(Timestamp(sampleTime - 60_000))
				s.setState("app", runningSince(sampleTime-50_000))
				s.setState("side", runningSince(sampleTime-50_000))
				s.updatePod()
				s.scrape(withoutUID(s.app()), withoutUID(s.side()))
			},
			wantReason: reason.NotReported,
		},
		{
			name: "samples have no UIDs, and there was no earlier pod",
			arrange: func(s *scene) {
				s.pod.Status.StartTime = new(Timestamp(startTime))
				s.updatePod()
				s.scrape(withoutUID(s.app()), withoutUID(s.side()))
			},
			wantMillicores: bothContainers(),
		},
		{
			name: "samples have no UIDs, there was no earlier pod, and the containers are older than the API object",
			arrange: func(s *scene) {
				s.pod.CreationTimestamp = Timestamp(sampleTime - 60_000)
				s.updatePod()
				s.scrape(withoutUID(s.app()), withoutUID(s.side()))
			},
			wantMillicores: bothContainers(),
		},
	})
}

func TestAStaticPodIsServedAsItsMirrorPod(t *testing.T) {
	runPodCases(t, []podCase{
		{
			name: "the kubelet reports the static pod's UID",
			arrange: func(s *scene) {
				s.scrape(s.app(), s.side())
				s.makeMirrorPod("mirror", s.pod.UID)
			},
			wantMillicores: bothContainers(),
		},
		{
			name: "the kubelet reports the mirror pod's UID",
			arrange: func(s *scene) {
				s.scrape(s.app(), s.side())
				s.makeMirrorPod(s.pod.UID, "static")
			},
			wantMillicores: bothContainers(),
		},
		{
			name: "the mirror pod stays Pending, but the kubelet reports the containers",
			arrange: func(s *scene) {
				s.scrape(s.app(), s.side())
				s.makeMirrorPod("mirror", s.pod.UID)
				s.pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
			},
			wantMillicores: bothContainers(),
		},
		{
			name: "the mirror pod is Pending, and the kubelet reports no containers",
			arrange: func(s *scene) {
				s.scrape()
				s.makeMirrorPod(s.pod.UID, "static")
				s.pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
			},
			wantReason: reason.NotRunning,
			wantDetail: "phase Pending",
		},
	})
}

func TestOnlyAPodsOwnNodeGivesItsValues(t *testing.T) {
	runPodCases(t, []podCase{
		{
			name: "two nodes report the pod",
			arrange: func(s *scene) {
				s.addNode("b", nil)
				s.pod.Spec.NodeName = "b"
				s.scrape(s.app(), s.side())
				s.record("b", &sample.Report{Samples: []sample.Sample{s.sampleOf("app", 1), s.sampleOf("side", 2)}})
			},
			wantMillicores: millicores{"app": 1, "side": 2},
		},
		{
			name: "only another node reports the pod",
			arrange: func(s *scene) {
				s.addNode("b", nil)
				s.pod.Spec.NodeName = "b"
				s.scrape(s.app(), s.side())
				s.record("b", &sample.Report{})
			},
			wantReason: reason.NotReported,
		},
		{
			name:       "the pod's node does not exist",
			arrange:    func(s *scene) { s.pod.Spec.NodeName = "gone" },
			wantReason: reason.NodeUnknown,
		},
		{
			name: "the pod's node does not match the node selector",
			arrange: func(s *scene) {
				s.addNode("b", map[string]string{"ignored": ""})
				s.pod.Spec.NodeName = "b"
			},
			wantReason: reason.OutsideSelector,
		},
	})
}

func TestAPodHasTheEarliestTimeAndLongestWindowOfItsContainers(t *testing.T) {
	s := newScene()
	// This container started 45 s before its sample, and so is measured from its start.
	young := s.side()
	young.Start, young.Time, young.Counter = sampleTime-40_000, sampleTime+5000, 9e8
	s.setState("side", runningSince(young.Start))
	s.updatePod()
	s.scrape(s.app(), young)

	item, absence := only(t, s.Pods)
	if absence.Reason != reason.None || item.Time != sampleTime || item.Window != 45*time.Second {
		t.Errorf("got %+v and the absence %+v", item, absence)
	}
}

func TestSwapIsServedForAllContainersOrForNone(t *testing.T) {
	for _, c := range []struct {
		name              string
		appSwap, sideSwap int64
		wantSide          int64
	}{
		{name: "both containers have a value", appSwap: 0, sideSwap: 5, wantSide: 5},
		{name: "one container has no value", appSwap: sample.Absent, sideSwap: 5, wantSide: sample.Absent},
	} {
		s := newScene()
		app, side := s.app(), s.side()
		app.Swap, side.Swap = c.appSwap, c.sideSwap
		s.updatePod()
		s.scrape(app, side)

		item, _ := only(t, s.Pods)
		if len(item.Usages) != 2 || item.Usages[1].Swap != c.wantSide {
			t.Errorf("%s: got %+v", c.name, item.Usages)
		}
	}
}
