package scraper

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

// Each test of a property runs this many random stories, half of them in the server's zone.
const stories = 100

// story is a node with two pods, to which random faults happen. Faults repeat and overlap.
//
// Each sample has a working set that no other has, so a value shows which sample it came from.
type story struct {
	*fakeCluster
	random *rand.Rand
	// live has the running container of each pod.
	live []*fakeCgroup
	// instances has all containers that there have been.
	instances []*fakeCgroup
	// given has the indexes of each container's usable samples that were in a response.
	given map[*fakeCgroup][]int

	faults []storyFault
	// clockSteps has the times at which the clock was set 3 s back.
	clockSteps []time.Time
	// consistentFrom is when the last fault ends.
	consistentFrom time.Time
	// distortedUntil is when the last fault ends that other faults can hide, so that it gives a wrong CPU rate.
	distortedUntil time.Time
	events         []string
}

// storyFault changes responses for a while. It has either function.
type storyFault struct {
	until  time.Time
	answer func(fakePath) answer
	edit   func(*entry)
}

// samplesPerInstance is the step between two containers' working sets.
const samplesPerInstance = 1 << 20

func newStory(t *testing.T, seed uint64) *story {
	s := &story{
		fakeCluster: newFakeCluster(t, seed), random: rand.New(rand.NewPCG(seed, 7)), given: map[*fakeCgroup][]int{},
	}
	for _, pod := range []string{"web", "db"} {
		s.live = append(s.live, s.newInstance(pod, pod, time.Hour))
	}
	s.edit, s.answer, s.clockOffset = s.editResponse, s.answerRequest, s.offsetAt
	if seed%2 == 0 {
		s.start(inAnotherZone)
	} else {
		s.start(inSameZone)
	}
	s.consistentFrom = time.Now()
	return s
}

func (s *story) newInstance(pod, uid string, age time.Duration) *fakeCgroup {
	c := s.run(pod, "app", age)
	// An idle pod's counter is soon passed by that of a busy one.
	c.load = constant([]float64{0.0002, 0.01, 0.25, 0.9}[s.random.IntN(4)])
	c.uid, c.isListedAtOnce = uid, s.random.IntN(2) == 0
	s.instances = append(s.instances, c)
	c.workingSet = int64(len(s.instances)) * samplesPerInstance
	s.setStatus(c)
	return c
}

// sourceOf returns the container and the sample that a working set came from.
func (s *story) sourceOf(workingSet int64) (*fakeCgroup, int) {
	return s.instances[workingSet/samplesPerInstance-1], int(workingSet % samplesPerInstance)
}

func (s *story) offsetAt(t time.Time) (offset time.Duration) {
	for _, step := range s.clockSteps {
		if !t.Before(step) {
			offset -= 3 * time.Second
		}
	}
	return offset
}

func (s *story) answerRequest(path fakePath) answer {
	for _, f := range s.faults {
		if f.answer != nil && time.Now().Before(f.until) && f.answer(path) != (answer{}) {
			return f.answer(path)
		}
	}
	return answer{}
}

func (s *story) editResponse(r *fakeResponse) {
	for _, e := range r.containers {
		e.memory += int64(e.index)
		clean := *e
		for _, f := range s.faults {
			if f.edit != nil && time.Now().Before(f.until) {
				f.edit(e)
			}
		}
		isUsable := e.counter == clean.counter && e.memory == clean.memory
		if given := s.given[e.fakeCgroup]; isUsable && !slices.Contains(given, e.index) {
			s.given[e.fakeCgroup] = append(given, e.index)
		}
	}
}

// addFault begins one random fault. The caller holds the kubelet's lock.
func (s *story) addFault() {
	length := time.Duration(5+s.random.IntN(150)) * time.Second
	f := storyFault{until: time.Now().Add(length)}
	path, place := fakePath(s.random.IntN(2)), s.random.IntN(len(s.live))
	var name string
	switch s.random.IntN(16) {
	case 0:
		name, f.answer = "an endpoint gives 500", answersAt(path, answer{status: http.StatusInternalServerError})
	case 1:
		name, f.answer = "an endpoint hangs", answersAt(path, answer{takes: time.Hour})
	case 2:
		name, f.answer = "an endpoint is forbidden", answersAt(path, answer{status: http.StatusForbidden})
	case 3:
		name, f.answer = "the kubelet is slow", answersAlways(answer{takes: 6 * time.Second})
	case 4:
		name, s.distortedUntil = "the clock steps every 30 s", latest(s.distortedUntil, f.until)
		for step := time.Now(); step.Before(f.until); step = step.Add(30 * time.Second) {
			s.clockSteps = append(s.clockSteps, step)
		}
	case 5:
		name, f.edit = "containers read zero", func(e *entry) { e.counter, e.rate, e.memory = 0, 0, 0 }
	case 6:
		name, f.edit = "there is no rate", func(e *entry) { e.rate = missing }
	case 7:
		name, s.distortedUntil = "every third counter is too low", latest(s.distortedUntil, f.until)
		f.edit = func(e *entry) {
			if e.index%3 == 0 {
				e.counter /= 10
			}
		}
	case 8:
		name = "start times jump"
		f.edit = func(e *entry) { e.start = e.time.Add(-4 * time.Second) }
	case 9:
		name, f.until = "a container restarts", time.Now().Add(2*housekeeping)
		old := s.live[place]
		s.remove(old)
		s.live[place] = s.newInstance(old.pod, old.uid, 0)
	default:
		linger := time.Duration(s.random.IntN(61)) * time.Second
		name, f.until = "a pod is replaced, and the old one lingers", time.Now().Add(max(linger, 2*housekeeping))
		old := s.live[place]
		s.live[place] = s.newInstance(old.pod, fmt.Sprint("uid-", len(s.instances)), 0)
		if s.random.IntN(2) == 0 {
			// It has stopped, and only its last sample is still listed.
			old.samples, old.pause = old.samples[:old.indexAt(time.Now())+1], every(10*time.Minute)
		}
		time.AfterFunc(linger, func() { s.change(func() { s.remove(old) }) })
	}
	s.faults = append(s.faults, f)
	s.consistentFrom = latest(s.consistentFrom, f.until)
	s.events = append(s.events, fmt.Sprintf("%s to %s: %s (path %d, pod %d)\n", time.Now().Format(time.TimeOnly),
		f.until.Format(time.TimeOnly), name, path, place))
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// forEachStory calls check once a second for each pod, with the kubelet's lock held.
func forEachStory(t *testing.T, check func(s *story, live *fakeCgroup, got served) error) {
	t.Parallel()
	for seed := range uint64(stories) {
		synctest.Test(t, func(t *testing.T) {
			s := newStory(t, seed)
			look := func() {
				s.Lock()
				defer s.Unlock()
				for _, live := range s.live {
					if err := check(s, live, s.servedPod(live.pod)); err != nil {
						t.Fatalf("seed %d, pod %s at %s: %v, after\n%s", seed, live.pod,
							time.Now().Format(time.TimeOnly), err, s.events[max(len(s.events)-6, 0):])
					}
				}
			}
			for range 3 {
				for range 1 + s.random.IntN(5) {
					watch(time.Duration(1+s.random.IntN(40))*time.Second, look)
					s.change(s.addFault)
				}
				watch(time.Until(s.consistentFrom)+6*resolution, look)
			}
		})
	}
}

func TestAServedValueIsAtMostThreeUsableSamplesBehind(t *testing.T) {
	forEachStory(t, func(s *story, _ *fakeCgroup, got served) error {
		if got.why != reason.None {
			return nil
		}
		instance, index := s.sourceOf(got.Usages[0].Memory)
		behind := 0
		for _, given := range s.given[instance] {
			if given > index {
				behind++
			}
		}
		if behind > 3 {
			return fmt.Errorf("the value is %d samples behind", behind)
		}
		return nil
	})
}

func TestEveryPodIsServedOnceTheKubeletHasBeenConsistentForFourScrapes(t *testing.T) {
	forEachStory(t, func(s *story, _ *fakeCgroup, got served) error {
		// A request that began under a fault can take the whole timeout.
		consistentFor := time.Since(s.consistentFrom.Add(s.config.Timeout))
		if got.why != reason.None && consistentFor > 4*resolution {
			return fmt.Errorf("it is missing as %s", got.why)
		}
		return nil
	})
}

func TestNoValueComesFromAnEarlierPodOfTheSameName(t *testing.T) {
	forEachStory(t, func(s *story, live *fakeCgroup, got served) error {
		if got.why != reason.None {
			return nil
		}
		instance, _ := s.sourceOf(got.Usages[0].Memory)
		if instance.uid != live.uid {
			return fmt.Errorf("it has the memory of %s", instance.uid)
		}
		// The first window, in whole seconds, can be 20% off.
		cores, load := float64(got.Usages[0].NanoCores)/1e9, instance.load(time.Now())
		if time.Since(s.distortedUntil) > 2*time.Minute && math.Abs(cores/load-1) > 0.2 {
			return fmt.Errorf("it has %.4f cores, and uses %.4f", cores, load)
		}
		return nil
	})
}

func TestCPUAndMemoryAreServedWheneverEitherSourceAnswersInTime(t *testing.T) {
	t.Parallel()
	good := []answer{{}, {takes: 6 * time.Second}, {takes: 9500 * time.Millisecond}}
	bad := []answer{
		{takes: 11 * time.Second}, {status: http.StatusInternalServerError}, {status: http.StatusForbidden},
		{status: http.StatusNotFound}, {status: http.StatusUnauthorized}, {body: new("")},
	}
	all := slices.Concat(good, bad)
	for seed := range uint64(stories) {
		synctest.Test(t, func(t *testing.T) {
			c, random := newFakeCluster(t, seed), rand.New(rand.NewPCG(seed, 8))
			c.addContainer("web", "app", time.Hour)
			var answers [fakePaths]answer
			c.answer = func(path fakePath) answer { return answers[path] }
			changeAnswers := func() {
				for path := range answers {
					answers[path] = all[random.IntN(len(all))]
				}
				answers[random.IntN(2)] = good[random.IntN(len(good))]
			}
			changeAnswers()
			where := []func(*Config){inSameZone, inAnotherZone}[seed%2]
			if seed/2%2 == 0 {
				c.start(where)
			} else {
				c.start(where, withExtras)
				c.startExtras(t)
			}
			for range 4 {
				// Finding the source that answers, and a window from it, takes up to this.
				pass(6 * resolution)
				watch(time.Duration(random.IntN(600))*time.Second, func() {
					pod, node := c.servedPod("web"), c.servedNode()
					if pod.why != reason.None || node.why != reason.None {
						t.Fatalf("seed %d: the pod is %s and the node %s, with the answers %+v", seed, pod.why,
							node.why, answers)
					}
				})
				c.change(changeAnswers)
			}
		})
	}
}
