package decode

import (
	"bytes"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/test/harness/recordings"
)

// FuzzResource holds the reader to prometheus/common's parser.
func FuzzResource(f *testing.F) {
	f.Add(recordings.Read("resource.txt"))
	f.Add(recordings.Read("runtime-zeros-resource.txt"))
	f.Add([]byte(goodLines))
	f.Add([]byte(" container_start_time_seconds { pod = \"a\\\"\\n\\\\\" ,\"container\"=\"c\",namespace=\"n\", " +
		"} 1.5e9\nnode_cpu_usage_seconds_total\t2 5000\n"))
	// The library also takes names that are quoted, in whole or part, or run into
	// their value. No kubelet writes those, and the reader passes over them.
	exotic := regexp.MustCompile(`(?m)^[ \t]*(\{|[\w:]*[^\w: \t{#\n])|[{,][ \t]*(\w+"|"[^"]*"[^=]|"[^"=]*\\)`)
	f.Fuzz(func(t *testing.T, response []byte) {
		report, err := readBothWays(t, (*Decoder).Resource, response, nodeA())
		// Checked first, since the library panics on some of those.
		if len(response) > bufferSize || exotic.Match(response) {
			return
		}
		parser := expfmt.NewTextParser(model.UTF8Validation)
		families, libraryErr := parser.TextToMetricFamilies(bytes.NewReader(response))
		if libraryErr != nil {
			return
		}
		lines, ok := referenceLines(families)
		if !ok {
			return
		}
		var want sample.Report
		assemble(lines, nodeA(), &want)
		if diff := cmp.Diff(want.Samples, report.Samples, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("error: %v; (-library +ours)\n%s", err, diff)
		}
	})
}

func referenceLines(families map[string]*dto.MetricFamily) (lines []line, ok bool) {
	for name, metrics := range families {
		family, scope, wanted := classify([]byte(name))
		if !wanted {
			continue
		}
		for _, m := range metrics.GetMetric() {
			if m.GetSummary() != nil || m.GetHistogram() != nil {
				return nil, false
			}
			l, attributed := referenceLine(family, scope, m)
			if family == scrapeErrorFamily && l.value > 0 {
				return nil, true
			}
			if attributed && family != scrapeErrorFamily {
				lines = append(lines, l)
			}
		}
	}
	return lines, true
}

func referenceLine(f family, s scope, m *dto.Metric) (_ line, attributed bool) {
	labels := map[string]sample.Hash{}
	for _, label := range m.GetLabel() {
		labels[label.GetName()] = sample.HashOf(label.GetValue())
	}
	value, ok := f.scale(m.GetCounter().GetValue() + m.GetGauge().GetValue() + m.GetUntyped().GetValue())
	l := line{family: f, value: value, invalid: !ok}
	if m.TimestampMs != nil && (f == cpuFamily || f == memoryFamily) {
		l.time = sample.Time(m.GetTimestampMs())
		l.invalid = l.invalid || l.time.Seconds() <= 0 || l.time.Seconds() >= sample.MaxSeconds
	}
	if s != nodeScope {
		l.pod = sample.HashNamespaced(labels["namespace"], labels["pod"])
	}
	if s == containerScope {
		l.container = labels["container"]
	}
	return l, s == nodeScope || l.pod != 0 && (s == podScope || l.container != 0)
}
