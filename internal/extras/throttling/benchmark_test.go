package throttling

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// BenchmarkOneNode reads the lines of 60 containers. Allocations matter most, because the server collects garbage
// often.
func BenchmarkOneNode(b *testing.B) {
	var body strings.Builder
	for _, family := range []string{periodsFamily, throttledFamily} {
		for i := range 60 {
			fmt.Fprintf(&body,
				`%s{container="app",id="%s/%064[3]d",image="registry.example.com/team/app:v1",name="%064[3]d",`+
					`namespace="ns",pod="web-%[3]d"} 100 1800000000000`+"\n", family, podPath, i)
		}
	}
	store, r := NewStore(time.Minute), newReader()
	b.ReportAllocs()
	for b.Loop() {
		if err := r.keepFamilies(strings.NewReader(body.String())); err != nil {
			b.Fatal(err)
		}
		samples, err := r.parse()
		if err != nil || len(samples) != 60 {
			b.Fatal(len(samples), err)
		}
		store.record("a", samples, sample.Now())
	}
}
