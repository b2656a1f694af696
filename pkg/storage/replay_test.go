package storage

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/decode"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/test/harness/recordings"
)

// fiveMinutes returns the recorded Summaries, 5 s apart, and the same samples
// with millisecond times.
func fiveMinutes(t *testing.T) (summaries, exact []sample.Report) {
	t.Helper()
	file, err := gzip.NewReader(bytes.NewReader(recordings.Read("five-minutes.jsonl.gz")))
	if err != nil {
		t.Fatal(err)
	}
	decoder, options := new(decode.Decoder), decode.Options{NodeName: "node-a"}
	for lines := json.NewDecoder(file); lines.More(); {
		var line struct {
			ReceivedAt float64 `json:"receivedAt"`
			Summary    string  `json:"summary"`
			Resource   string  `json:"resource"`
		}
		var summary, resource sample.Report
		for _, err := range []error{
			lines.Decode(&line),
			decoder.Summary(strings.NewReader(line.Summary), options, &summary),
			decoder.Resource(strings.NewReader(line.Resource), options, &resource),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		summary.Sent = sample.Time(1000 * line.ReceivedAt)
		summaries, exact = append(summaries, summary), append(exact, resource)
	}
	return summaries, exact
}

func TestRecordedBurnIsWithinOnePercent(t *testing.T) {
	burn := sample.Key{
		Pod:       sample.HashNamespaced(sample.HashOf("default"), sample.HashOf("burn-200m")),
		Container: sample.HashOf("burn"),
	}
	summaries, exact := fiveMinutes(t)
	bySecond := map[int64]sample.Sample{}
	for _, report := range exact {
		for _, s := range report.Samples {
			if s.Key == burn {
				bySecond[s.Time.Seconds()] = s
			}
		}
	}

	var errors []float64
	for phase := range 3 {
		k := newKubelet()
		for i := phase; i < len(summaries); i += 3 {
			if at := slices.IndexFunc(summaries[i].Samples,
				func(s sample.Sample) bool { return s.Key.Pod == burn.Pod }); at >= 0 {
				k.started = summaries[i].Samples[at].Start
			}
			k.responds(summaries[i])
			v := k.node.Value(summaries[i].Samples[indexOf(burn, summaries[i].Samples)].Key, k.now)
			end, begin := bySecond[v.Time.Seconds()], bySecond[v.Time.Seconds()-int64(v.Window.Seconds())]
			if i > 0 && v.Reason != reason.None {
				t.Errorf("scrape %d has no value: %s", i, v.Reason)
			}
			if end.Time != 0 && begin.Time != 0 {
				truth := float64(end.Counter-begin.Counter) / end.Time.Sub(begin.Time).Seconds()
				errors = append(errors, math.Abs(float64(v.Rate)/truth-1))
			}
		}
	}
	if len(errors) < 50 {
		t.Fatalf("only %d windows could be compared", len(errors))
	}
	slices.Sort(errors)
	median, p95 := errors[len(errors)/2], errors[len(errors)*95/100]
	t.Logf("%d windows: median error %.3f%%, p95 %.3f%%", len(errors), 100*median, 100*p95)
	if p95 >= 0.01 {
		t.Error("the p95 error is not under 1%")
	}
}

func TestARecordedNodesSummaryIsExact(t *testing.T) {
	summaries, exact := fiveMinutes(t)
	var nodeErrors []float64
	for phase := range 3 {
		near, far := newKubelet(), newKubelet()
		for i := phase; i < len(summaries); i += 3 {
			if outcome := near.responds(summaries[i]); outcome.BadKubeletRates > 0 {
				t.Errorf("Summary %d is inexact: %+v", i, outcome)
			}
			far.responds(exact[i])
			a, b := near.node.Value(sample.Key{}, near.now), far.node.Value(sample.Key{}, far.now)
			if b.Reason == reason.None {
				nodeErrors = append(nodeErrors, math.Abs(float64(a.Rate)/float64(b.Rate)-1))
			}
		}
	}
	slices.Sort(nodeErrors)
	median, worst := nodeErrors[len(nodeErrors)/2], nodeErrors[len(nodeErrors)-1]
	t.Logf("the node's own CPU from the Summary, in %d windows: median error %.2f%%, worst %.2f%%",
		len(nodeErrors), 100*median, 100*worst)
	if median > 0.01 || worst > 0.05 {
		t.Error("want at most 1% and 5%")
	}
}

func indexOf(name sample.Key, samples []sample.Sample) int {
	return max(slices.IndexFunc(samples, func(s sample.Sample) bool { return s.Key.SameName(name) }), 0)
}
