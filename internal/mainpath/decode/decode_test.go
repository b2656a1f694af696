package decode

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/test/harness/recordings"
)

type format func(*Decoder, io.Reader, Options, *sample.Report) error

func nodeA() Options {
	return Options{NodeName: "node-a", Bound: func(sample.Hash) bool { return true }}
}

func podKey(name string) sample.Hash {
	return sample.HashNamespaced(sample.HashOf("default"), sample.HashOf(name))
}

func mustRead(t testing.TB, read format, response string, options Options) *sample.Report {
	t.Helper()
	report := &sample.Report{}
	if err := read(new(Decoder), strings.NewReader(response), options, report); err != nil {
		t.Fatal(err)
	}
	return report
}

func find(report *sample.Report, pod, container sample.Hash) (sample.Sample, bool) {
	for _, s := range report.Samples {
		if s.Key.Pod == pod && s.Key.Container == container {
			return s, true
		}
	}
	return sample.Sample{}, false
}

func TestBothRecordedFormatsHoldTheSameSamples(t *testing.T) {
	summary := mustRead(t, (*Decoder).Summary, string(recordings.Read("summary.json")), nodeA())
	resource := mustRead(t, (*Decoder).Resource, string(recordings.Read("resource.txt")), nodeA())
	if len(summary.Samples) != 11 || len(resource.Samples) != 11 || summary.BadEntries+resource.BadEntries != 0 {
		t.Fatalf("got %+v and %+v, want the node and 10 containers in each", summary, resource)
	}
	for _, s := range summary.Samples {
		r, _ := find(resource, s.Key.Pod, s.Key.Container)
		if r.Counter != s.Counter || r.WorkingSet != s.WorkingSet || r.Time.Seconds() != s.Time.Seconds() {
			t.Errorf("the Summary has %+v, and /metrics/resource %+v", s, r)
		}
	}
	if node, _ := find(summary, 0, 0); node.Counter != 54149856314 || node.Rate != 445044288 ||
		node.WorkingSet != 697188352 {
		t.Errorf("the node is %+v", node)
	}
}

const (
	goodTime      = `"2026-01-02T03:04:05Z"`
	goodContainer = `{"name":"app","cpu":{"time":` + goodTime +
		`,"usageCoreNanoSeconds":7000},"memory":{"workingSetBytes":9}}`
	goodLines = `container_cpu_usage_seconds_total{container="app",namespace="default",pod="good"} 7e-6 1767323045000
container_memory_working_set_bytes{container="app",namespace="default",pod="good"} 9 1767323045000
`
)

func podJSON(name, containers string) string {
	return fmt.Sprintf(`{"containers":[%s],"podRef":{"name":%q,"namespace":"default","uid":"u"}}`, containers, name)
}

func assertOnlyBadPodIsLost(t *testing.T, report *sample.Report) {
	t.Helper()
	if good, _ := find(report, podKey("good"), sample.HashOf("app")); good.Counter != 7000 || good.WorkingSet != 9 ||
		good.Fault != reason.None {
		t.Errorf("the good pod is %+v", good)
	}
	if bad, found := find(report, podKey("bad"), sample.HashOf("app")); found && bad.Fault != reason.InvalidSample {
		t.Errorf("the bad entry was read as %+v", bad)
	}
	if report.BadEntries != 1 {
		t.Errorf("%d bad entries were counted, want 1", report.BadEntries)
	}
}

func TestABadSummaryEntryCostsOnlyItself(t *testing.T) {
	broken := func(old, replacement string) string {
		return podJSON("bad", strings.Replace(goodContainer, old, replacement, 1))
	}
	for name, entry := range map[string]string{
		"the counter is negative":               broken("7000", "-7000"),
		"the counter is NaN":                    broken("7000", "NaN"),
		"the counter is a string":               broken("7000", `"7000"`),
		"the counter is too large":              broken("7000", "18446744073709551615"),
		"the counter is an object":              broken("7000", `{"a":[1]}`),
		"the counter is longer than the buffer": broken("7000", strings.Repeat("0", bufferSize)+"7"),
		"the working set is a fraction":         broken(":9", ":9.5"),
		"the time is in the year 1":             broken("2026-01-02T03:04:05Z", "0001-01-01T00:00:00Z"),
		"the time cannot be parsed":             broken(goodTime, `"soon"`),
		"the container has no name":             broken(`"name":"app",`, ""),
		"the name is a number":                  broken(`"app"`, "5"),
		"the name is longer than the buffer":    broken("app", strings.Repeat("a", 3*bufferSize)),
		"cpu is a list":                         broken(`"cpu":{`, `"cpu":[],"x":{`),
		"the container is a string":             podJSON("bad", `"x"`),
		"the pod has no podRef":                 `{"containers":[` + goodContainer + `]}`,
		"the pod is a number":                   "7",
	} {
		t.Run(name, func(t *testing.T) {
			assertOnlyBadPodIsLost(t,
				mustRead(t, (*Decoder).Summary, `{"pods":[`+entry+","+podJSON("good", goodContainer)+`]}`, nodeA()))
		})
	}
}

func TestABadResourceLineCostsOnlyItself(t *testing.T) {
	const family = "container_cpu_usage_seconds_total"
	const bad = family + `{container="app",namespace="default",pod="bad"} `
	for name, response := range map[string]string{
		"the counter is negative":     bad + "-1 1767323045000\n" + goodLines,
		"the counter is NaN":          bad + "NaN 1767323045000\n" + goodLines,
		"the counter is infinite":     bad + "+Inf 1767323045000\n" + goodLines,
		"the counter is too large":    bad + "1.9e10 1767323045000\n" + goodLines,
		"the counter is not a number": bad + "x 1767323045000\n" + goodLines,
		"the time is in the year 1":   bad + "1 -62135596800000\n" + goodLines,
		"the line has no labels":      family + " 1 1767323045000\n" + goodLines,
		"a quote is not closed":       family + `{pod="bad` + "\n" + goodLines,
		"the last line is cut off":    goodLines + bad + "1 17673230",
	} {
		t.Run(name, func(t *testing.T) {
			assertOnlyBadPodIsLost(t, mustRead(t, (*Decoder).Resource, response, nodeA()))
		})
	}
}

func TestRefusedResponses(t *testing.T) {
	summary, resource := (*Decoder).Summary, (*Decoder).Resource
	recorded := string(recordings.Read("summary.json"))
	for name, c := range map[string]struct {
		read     format
		response string
		want     error
	}{
		"an empty Summary":           {read: summary, response: "", want: ErrMalformed},
		"HTML in place of a Summary": {read: summary, response: "<html>", want: ErrMalformed},
		"JSON that is no Summary":    {read: summary, response: `{"kind":"Status"}`, want: ErrMalformed},
		"half of a Summary":          {read: summary, response: recorded[:len(recorded)/2], want: ErrMalformed},
		"two Summaries in one":       {read: summary, response: recorded + recorded, want: ErrMalformed},
		"a Summary that is nested too deeply": {
			read: summary, response: `{"x":` + strings.Repeat("[", 1<<20), want: ErrTooLarge,
		},
		"a Summary with too many containers in one pod": {
			read:     summary,
			response: `{"pods":[` + podJSON("p", strings.Repeat(`{"name":"a"},`, maxSamples)+goodContainer) + `]}`,
			want:     ErrTooLarge,
		},
		"HTML in place of /metrics/resource": {read: resource, response: "<html>\n", want: ErrMalformed},
		"the kubelet reports its own error": {
			read: resource, response: "resource_scrape_error 1\n", want: ErrProvider,
		},
		"too many lines about the node": {
			read:     resource,
			response: strings.Repeat("node_memory_working_set_bytes 1 2000\n", maxNodeLines+1),
			want:     ErrTooLarge,
		},
		"too many lines about containers": {
			read: resource, response: strings.Repeat(goodLines, maxSamples*linesPerSample), want: ErrTooLarge,
		},
	} {
		err := c.read(new(Decoder), strings.NewReader(c.response), nodeA(), &sample.Report{})
		if !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	cut := errors.New("cut")
	for response, read := range map[string]format{recorded: summary, goodLines: resource} {
		failing := io.MultiReader(strings.NewReader(response), iotest.ErrReader(cut))
		err := read(new(Decoder), failing, nodeA(), &sample.Report{})
		if !errors.Is(err, cut) {
			t.Errorf("got %v, want the reader's error", err)
		}
	}
}

func TestAFloodOfUnknownPodsDoesNotCostTheBoundOnes(t *testing.T) {
	options := nodeA()
	options.Bound = func(pod sample.Hash) bool { return pod == podKey("good") }
	var pods, lines strings.Builder
	for i := range 3 * maxSamples {
		pods.WriteString(podJSON(fmt.Sprint(i), goodContainer) + ",")
		lines.WriteString(strings.ReplaceAll(goodLines, "good", fmt.Sprint(i)))
	}
	for _, report := range []*sample.Report{
		mustRead(t, (*Decoder).Summary, `{"pods":[`+pods.String()+podJSON("good", goodContainer)+`]}`, options),
		mustRead(t, (*Decoder).Resource, lines.String()+goodLines, options),
	} {
		if good, _ := find(report, podKey("good"), sample.HashOf("app")); good.WorkingSet != 9 ||
			len(report.Samples) >= 2*maxSamples {
			t.Errorf("got %d samples, and the bound pod as %+v", len(report.Samples), good)
		}
	}
}

func TestTwoInstancesOfOneNameInMetricsResource(t *testing.T) {
	const labels = `{container="app",namespace="default",pod="p"}`
	type instance struct{ sampledAt, usage int }
	linesOf := func(i instance) string {
		return fmt.Sprintf("container_cpu_usage_seconds_total%[1]s %[2]d %[3]d000\n"+
			"container_memory_working_set_bytes%[1]s %[2]d %[3]d000\n", labels, i.usage, i.sampledAt)
	}
	live := instance{sampledAt: 2100, usage: 1}
	for _, c := range []struct {
		name  string
		other instance
		// start is the one start time that the kubelet writes.
		start     int
		wantFault reason.Reason
		wantStart sample.Time
	}{
		{name: "the other ended before the start", other: instance{2089, 9}, start: 2090, wantStart: 2090_000},
		{name: "the other ended long ago, and the start may be its own", other: instance{1990, 9}, start: 1000},
		{name: "the same lines are written twice", other: live, start: 2000, wantStart: 2000_000},
		{name: "the other has only zeros", other: instance{2105, 0}, start: 2001},
		{
			name: "the other was sampled just before", other: instance{2099, 9}, start: 2000,
			wantFault: reason.AmbiguousSample,
		},
		{
			name: "the other was sampled just after", other: instance{2101, 9}, start: 1000,
			wantFault: reason.AmbiguousSample,
		},
	} {
		start := fmt.Sprintf("container_start_time_seconds%s %d\n", labels, c.start)
		for _, lines := range []string{linesOf(live) + linesOf(c.other), linesOf(c.other) + linesOf(live)} {
			got, _ := find(mustRead(t, (*Decoder).Resource, lines+start, nodeA()), podKey("p"), sample.HashOf("app"))
			isLive := got.Counter == 1e9 && got.WorkingSet == 1 && got.Start == c.wantStart
			if got.Fault != c.wantFault || c.wantFault == reason.None && !isLive {
				t.Errorf("%s: got %+v", c.name, got)
			}
		}
	}
}

func TestSwapIsTrueOrAbsent(t *testing.T) {
	for name, c := range map[string]struct {
		node, pod, container int
		hasSwap, full        bool
		want                 int64
	}{
		"no swap on the node":        {want: sample.Absent},
		"unused swap":                {hasSwap: true},
		"measured":                   {node: 9, pod: 5, container: 5, want: 5},
		"zero, confirmed by the pod": {node: 9},
		"zero, while the pod swaps":  {node: 9, pod: 5, want: sample.Absent},
		"zero in the full Summary":   {node: 9, pod: 5, full: true},
	} {
		options := nodeA()
		options.HasSwap, options.Full = c.hasSwap, c.full
		response := fmt.Sprintf(
			`{"node":{"memory":{"workingSetBytes":1},"swap":{"swapUsageBytes":%d}},
			"pods":[{"podRef":{"name":"p","namespace":"default"},
			"containers":[{"name":"app","swap":{"swapUsageBytes":%d}}],"swap":{"swapUsageBytes":%d}}]}`,
			c.node, c.container, c.pod)
		reports := []*sample.Report{mustRead(t, (*Decoder).Summary, response, options)}
		if !c.full {
			response = fmt.Sprintf(
				"node_swap_usage_bytes "+
					"%d\ncontainer_swap_usage_bytes{container=\"app\",namespace=\"default\",pod=\"p\"} %d\n"+
					"pod_swap_usage_bytes{namespace=\"default\",pod=\"p\"} %d\n", c.node, c.container, c.pod)
			reports = append(reports, mustRead(t, (*Decoder).Resource, response, options))
		}
		for _, report := range reports {
			if s, found := find(report, podKey("p"), sample.HashOf("app")); !found || s.Swap != c.want {
				t.Errorf("%s: got %+v, want swap %d", name, s, c.want)
			}
		}
	}
}

func TestAnotherNodesFiguresAreRefused(t *testing.T) {
	options := everything()
	options.NodeName = "node-b"
	report := mustRead(t, (*Decoder).Summary, string(recordings.Read("summary-full.json")), options)
	report.DisownNode()
	if node, _ := find(report, 0, 0); node.Fault != reason.WrongNode || report.OtherNode != "node-a" {
		t.Errorf("the node %q is %+v", report.OtherNode, node)
	}
	if _, found := find(report, 0, sample.HashOf("kubelet")); found {
		t.Error("its system containers were kept")
	}
}

func TestReadingDoesNotAllocatePerEntry(t *testing.T) {
	for file, read := range map[string]format{"summary.json": (*Decoder).Summary, "resource.txt": (*Decoder).Resource} {
		decoder, report, content, reader, options := new(Decoder), &sample.Report{}, recordings.Read(file),
			new(bytes.Reader), nodeA()
		allocations := testing.AllocsPerRun(20, func() {
			reader.Reset(content)
			if err := read(decoder, reader, options, report); err != nil {
				t.Fatal(err)
			}
		})
		if allocations > 1 {
			t.Errorf("%s takes %.0f allocations", file, allocations)
		}
	}
}
