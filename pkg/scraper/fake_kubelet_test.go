package scraper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/kubelet"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// This file has a kubelet for synctest's clock. It uses no network, so that an hour takes milliseconds.

// fakePath is one of the three responses that a kubelet has.
type fakePath int

const (
	atSummary fakePath = iota
	atResource
	atFullSummary
	fakePaths
)

// cgroupSample is one of cAdvisor's. Its rate covers the time since the one before.
type cgroupSample struct {
	at time.Time
	// counter is in core-seconds, and rate in cores.
	counter, rate float64
}

// fakeCgroup is a container, or the node itself.
type fakeCgroup struct {
	pod, uid, container string
	started             time.Time
	// load returns the cores in use at a time, and pause the time until the next sample.
	load       func(time.Time) float64
	pause      func() time.Duration
	workingSet int64
	// isListedAtOnce has the runtime answer until cAdvisor's first sample, as containerd does. CRI-O does not.
	isListedAtOnce bool
	// samples is filled as time passes. Its first is the start.
	samples []cgroupSample
}

// housekeeping is the kubelet's default interval between samples.
const housekeeping = 10 * time.Second

// jittered adds up to as much again to each interval, as cAdvisor does.
func jittered(interval time.Duration, random *rand.Rand) func() time.Duration {
	return func() time.Duration { return interval + time.Duration(random.Int64N(int64(interval))) }
}

func every(interval time.Duration) func() time.Duration {
	return func() time.Duration { return interval }
}

func constant(cores float64) func(time.Time) float64 {
	return func(time.Time) float64 { return cores }
}

// stepAt returns a load that changes once.
func stepAt(when time.Time, before, after float64) func(time.Time) float64 {
	return func(t time.Time) float64 {
		if t.Before(when) {
			return before
		}
		return after
	}
}

// indexAt returns the last sample up to a time.
func (c *fakeCgroup) indexAt(t time.Time) int {
	if t.Before(c.started) {
		t = c.started
	}
	if c.samples == nil {
		c.samples = []cgroupSample{{at: c.started}}
		// An old container has had a constant load until two minutes ago.
		if since := time.Now().Add(-2 * time.Minute); since.After(c.started) {
			load := c.load(since)
			c.samples = append(c.samples, cgroupSample{since, load * since.Sub(c.started).Seconds(), load})
		}
	}
	for !c.samples[len(c.samples)-1].at.After(t) {
		c.takeSample()
	}
	return sort.Search(len(c.samples), func(i int) bool { return c.samples[i].at.After(t) }) - 1
}

func (c *fakeCgroup) takeSample() {
	const step = 100 * time.Millisecond
	last := c.samples[len(c.samples)-1]
	next := cgroupSample{at: last.at.Add(c.pause()), counter: last.counter}
	for t := last.at; t.Before(next.at); t = t.Add(step) {
		next.counter += c.load(t) * min(step, next.at.Sub(t)).Seconds()
	}
	next.rate = (next.counter - last.counter) / next.at.Sub(last.at).Seconds()
	c.samples = append(c.samples, next)
}

// missing leaves a number out of a response.
const missing = -1

// entry is what a response says of one cgroup. A zero time is left out.
type entry struct {
	*fakeCgroup
	// index is that of the sample.
	index       int
	start, time time.Time
	// counter is in core-seconds, and rate in cores.
	counter, rate float64
	memory        int64
}

// fakeResponse is a response before it takes either format.
type fakeResponse struct {
	path     fakePath
	nodeName string
	// node is nil if the response has no stats for the node itself.
	node       *entry
	containers []*entry
	// emptyPods are listed with no containers.
	emptyPods []*fakeCgroup
}

// all returns the node and the containers.
func (r *fakeResponse) all() []*entry { return append([]*entry{r.node}, r.containers...) }

// answer says how a kubelet answers a request. The zero value is a good response, at once.
type answer struct {
	takes time.Duration
	// status is an HTTP status other than 200.
	status int
	// body, if set, takes the place of the response.
	body *string
}

// fakeKubelet is one kubelet. Hold its lock to change it once the scraper runs.
type fakeKubelet struct {
	sync.Mutex
	name       string
	random     *rand.Rand
	node       *fakeCgroup
	containers []*fakeCgroup
	// clockOffset returns how far the node's clock is ahead at a time.
	clockOffset func(time.Time) time.Duration
	answer      func(fakePath) answer
	// edit changes each response.
	edit func(*fakeResponse)

	requests [fakePaths]int
}

const (
	nodeCores  = 1.5
	nodeMemory = 4 << 30
	webCores   = 0.25
	webMemory  = 100 << 20
)

func newFakeKubelet(name string, seed uint64) *fakeKubelet {
	k := &fakeKubelet{
		name: name, random: rand.New(rand.NewPCG(seed, 0)),
		clockOffset: func(time.Time) time.Duration { return 0 },
		answer:      func(fakePath) answer { return answer{} },
		edit:        func(*fakeResponse) {},
	}
	k.node = k.newCgroup("", "", 24*time.Hour)
	k.node.load, k.node.workingSet = constant(nodeCores), nodeMemory
	return k
}

// newCgroup returns a container that uses 250m and 100Mi. Its pod's name is also the UID.
func (k *fakeKubelet) newCgroup(pod, container string, age time.Duration) *fakeCgroup {
	return &fakeCgroup{
		pod: pod, uid: pod, container: container, started: time.Now().Add(-age),
		load: constant(webCores), workingSet: webMemory,
		pause: jittered(housekeeping, rand.New(rand.NewPCG(k.random.Uint64(), 0))),
	}
}

// run adds a container to the kubelet's responses.
func (k *fakeKubelet) run(pod, container string, age time.Duration) *fakeCgroup {
	c := k.newCgroup(pod, container, age)
	k.containers = append(k.containers, c)
	return c
}

func (k *fakeKubelet) remove(c *fakeCgroup) {
	k.containers = slices.DeleteFunc(k.containers, func(other *fakeCgroup) bool { return other == c })
}

func (k *fakeKubelet) change(alter func()) {
	k.Lock()
	defer k.Unlock()
	alter()
}

// asked returns how many requests each path has had. The caller must not hold the lock.
func (k *fakeKubelet) asked() [fakePaths]int {
	k.Lock()
	defer k.Unlock()
	return k.requests
}

// onClock returns a time as the node's clock showed it.
func (k *fakeKubelet) onClock(t time.Time) time.Time { return t.Add(k.clockOffset(t)) }

func (k *fakeKubelet) entryOf(c *fakeCgroup, index int) *entry {
	s := c.samples[index]
	return &entry{
		fakeCgroup: c, index: index, start: k.onClock(c.started), time: k.onClock(s.at),
		counter: s.counter, rate: s.rate, memory: c.workingSet,
	}
}

func (k *fakeKubelet) respond(path fakePath) string {
	r := &fakeResponse{path: path, nodeName: k.name, node: k.entryOf(k.node, k.node.indexAt(time.Now()))}
	for _, c := range k.containers {
		e := k.entryOf(c, c.indexAt(time.Now()))
		if e.index == 0 && c.isListedAtOnce {
			e.time, e.rate = k.onClock(time.Now()), missing
			e.counter = c.load(time.Now()) * time.Since(c.started).Seconds()
		}
		if e.index > 0 || c.isListedAtOnce {
			r.containers = append(r.containers, e)
		}
	}
	k.edit(r)
	// The order is that of a Go map. It is the same for each sample, whichever requests are made.
	shuffler := rand.New(rand.NewPCG(uint64(time.Now().Unix()), 0))
	shuffler.Shuffle(len(r.containers), func(i, j int) {
		r.containers[i], r.containers[j] = r.containers[j], r.containers[i]
	})
	if path == atResource {
		return r.asResource()
	}
	return r.asSummary()
}

func (e *entry) asSummary() string {
	var cpu, memory []string
	if !e.time.IsZero() {
		cpu = append(cpu, fmt.Sprintf(`"time":%q`, e.time.Format(time.RFC3339)))
	}
	if e.counter != missing {
		cpu = append(cpu, fmt.Sprintf(`"usageCoreNanoSeconds":%.0f`, e.counter*1e9))
	}
	if e.rate != missing {
		cpu = append(cpu, fmt.Sprintf(`"usageNanoCores":%.0f`, e.rate*1e9))
	}
	if e.memory != missing {
		memory = append(memory, fmt.Sprintf(`"workingSetBytes":%d`, e.memory))
	}
	text := fmt.Sprintf(`"cpu":{%s},"memory":{%s}`, strings.Join(cpu, ","), strings.Join(memory, ","))
	if !e.start.IsZero() {
		text += fmt.Sprintf(`,"startTime":%q`, e.start.Format(time.RFC3339))
	}
	return text
}

func (r *fakeResponse) asSummary() string {
	const podFormat = `{"podRef":{"namespace":"ns","name":%q,"uid":%q},"containers":[%s]}`
	var pods []string
	for _, e := range r.containers {
		container := fmt.Sprintf(`{"name":%q,%s}`, e.container, e.asSummary())
		pods = append(pods, fmt.Sprintf(podFormat, e.pod, e.uid, container))
	}
	for _, c := range r.emptyPods {
		pods = append(pods, fmt.Sprintf(podFormat, c.pod, c.uid, ""))
	}
	node := fmt.Sprintf(`"nodeName":%q`, r.nodeName)
	if r.node != nil {
		node += "," + r.node.asSummary()
	}
	return fmt.Sprintf(`{"node":{%s},"pods":[%s]}`, node, strings.Join(pods, ","))
}

func (r *fakeResponse) asResource() string {
	var text strings.Builder
	// Of lines with the same name, labels and timestamp, a kubelet writes only the first.
	written := map[string]bool{}
	write := func(series string, value float64, at time.Time) {
		stamp := ""
		if !at.IsZero() {
			stamp = fmt.Sprint(" ", at.UnixMilli())
		}
		if value != missing && !written[series+stamp] {
			written[series+stamp] = true
			fmt.Fprintf(&text, "%s %.9f%s\n", series, value, stamp)
		}
	}
	if r.node != nil {
		write("node_cpu_usage_seconds_total", r.node.counter, r.node.time)
		write("node_memory_working_set_bytes", float64(r.node.memory), r.node.time)
	}
	for _, e := range r.containers {
		labels := fmt.Sprintf(`{container=%q,namespace="ns",pod=%q}`, e.container, e.pod)
		write("container_cpu_usage_seconds_total"+labels, e.counter, e.time)
		write("container_memory_working_set_bytes"+labels, float64(e.memory), e.time)
		if !e.start.IsZero() {
			write("container_start_time_seconds"+labels, float64(e.start.UnixMilli())/1000, time.Time{})
		}
	}
	for _, c := range r.emptyPods {
		write(fmt.Sprintf(`pod_swap_usage_bytes{namespace="ns",pod=%q}`, c.pod), 0, time.Now())
	}
	return text.String() + "resource_scrape_error 0\n"
}

// fakeNetwork has a kubelet at each of some hosts. It takes the place of *kubelet.Client.
type fakeNetwork map[string]*fakeKubelet

func (fakeNetwork) Disconnect(string) {}

func (n fakeNetwork) Get(
	ctx context.Context, r kubelet.Request, read func(io.Reader) error,
) (kubelet.Response, error) {
	for _, address := range r.Addresses {
		if k := n[address.Host]; k != nil {
			response, err := k.get(ctx, r, read)
			response.Address = address
			return response, err
		}
	}
	err := errors.New("connection refused")
	return kubelet.Response{}, &kubelet.Error{Reason: reason.KubeletUnreachable, NoConnection: true, Err: err}
}

func (k *fakeKubelet) get(
	ctx context.Context, r kubelet.Request, read func(io.Reader) error,
) (kubelet.Response, error) {
	path := atResource
	if r.Path == summaryPath && r.Query == reducedQuery {
		path = atSummary
	} else if r.Path == summaryPath {
		path = atFullSummary
	}
	var a answer
	k.change(func() {
		k.requests[path]++
		a = k.answer(path)
	})
	response := kubelet.Response{Sent: sample.Now(), Certificate: kubelet.Validity{NotAfter: time.Now().Add(time.Hour)}}
	if a.takes > 0 {
		ctx, cancel := context.WithDeadline(ctx, r.Deadline)
		defer cancel()
		select {
		case <-time.After(a.takes):
		case <-ctx.Done():
			return response, &kubelet.Error{Reason: reason.KubeletTimeout, Err: ctx.Err()}
		}
	}
	if a.status != 0 {
		return response, statusError(a.status)
	}

	k.Lock()
	defer k.Unlock()
	if a.body == nil {
		a.body = new(k.respond(path))
	}
	response.Received, response.WireBytes = sample.Now(), int64(len(*a.body))
	response.Date = k.onClock(time.Now()).Truncate(time.Second)
	return response, read(strings.NewReader(*a.body))
}

func statusError(status int) error {
	err := &kubelet.Error{Reason: reason.KubeletError, Status: status, Err: fmt.Errorf("status %d", status)}
	switch status {
	case http.StatusUnauthorized:
		err.Reason = reason.Unauthorized
	case http.StatusForbidden:
		err.Reason = reason.Forbidden
	}
	return err
}

// answersAt makes one path answer in some way, and the others well.
func answersAt(path fakePath, a answer) func(fakePath) answer {
	return func(asked fakePath) answer {
		if asked == path {
			return a
		}
		return answer{}
	}
}

func answersAlways(a answer) func(fakePath) answer { return func(fakePath) answer { return a } }
