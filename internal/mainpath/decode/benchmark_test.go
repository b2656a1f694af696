package decode

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/test/harness/recordings"
)

func BenchmarkRead(b *testing.B) {
	decoder, report := new(Decoder), &sample.Report{}
	run := func(name, file string, read func([]byte) error) {
		b.Run(name, func(b *testing.B) {
			response := recordings.Read(file)
			b.SetBytes(int64(len(response)))
			b.ReportAllocs()
			for b.Loop() {
				if err := read(response); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("summary", "summary.json",
		func(response []byte) error { return decoder.Summary(bytes.NewReader(response), nodeA(), report) })
	run("summary-library", "summary.json",
		func(response []byte) error { return json.Unmarshal(response, &stats.Summary{}) })
	run("full-summary", "summary-full.json",
		func(response []byte) error { return decoder.Summary(bytes.NewReader(response), everything(), report) })
	run("resource", "resource.txt",
		func(response []byte) error { return decoder.Resource(bytes.NewReader(response), nodeA(), report) })
	run("resource-library", "resource.txt", func(response []byte) error {
		parser := expfmt.NewTextParser(model.UTF8Validation)
		_, err := parser.TextToMetricFamilies(bytes.NewReader(response))
		return err
	})
}
