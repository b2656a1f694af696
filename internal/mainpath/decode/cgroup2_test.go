package decode

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/test/harness/recordings"
)

// cgroupFiles is what a cgroup's files held before and after the kubelet's sample.
type cgroupFiles struct{ Before, After map[string]float64 }

func (f cgroupFiles) hold(value, slack float64, of func(files map[string]float64) float64) bool {
	before, after := of(f.Before), of(f.After)
	return min(before, after)-slack <= value && value <= max(before, after)+slack
}

func TestACgroupV2NodeIsReadAsItsFilesHaveIt(t *testing.T) {
	var files map[string]cgroupFiles
	var reduced, full, resource sample.Report
	decoder, options := new(Decoder), Options{NodeName: "real", HasSwap: true}
	if err := errors.Join(
		json.Unmarshal(recordings.Read("cgroup2-files.json"), &files),
		decoder.Summary(bytes.NewReader(recordings.Read("cgroup2-summary.json")), options, &reduced),
		decoder.Resource(bytes.NewReader(recordings.Read("cgroup2-resource.txt")), options, &resource),
		decoder.Summary(bytes.NewReader(recordings.Read("cgroup2-summary-full.json")),
			Options{NodeName: "real", HasSwap: true, Full: true, Custom: true}, &full),
	); err != nil {
		t.Fatal(err)
	}
	file := func(name string) func(map[string]float64) float64 {
		return func(files map[string]float64) float64 { return files[name] }
	}
	workingSet := func(files map[string]float64) float64 {
		return files["memory.current"] - files["memory.stat inactive_file"]
	}
	// Memory moves both ways between two readings.
	const memorySlack = 2 << 20

	checked, swapping := 0, 0
	for name, cgroup := range files {
		pod, container, isContainer := strings.Cut(name, "/")
		key := sample.HashNamespaced(sample.HashOf("default"), sample.HashOf(pod))
		for _, report := range []*sample.Report{&reduced, &full, &resource} {
			for _, s := range report.Samples {
				if !isContainer || s.Key.Pod != key || s.Key.Container != sample.HashOf(container) {
					continue
				}
				checked++
				if s.Swap > 16<<20 {
					swapping++
				}
				// Only the full Summary has the swap of a container that uses some, and the others must not say zero.
				swapIsRight := report != &full && s.Swap == sample.Absent ||
					cgroup.hold(float64(s.Swap), memorySlack, file("memory.swap.current"))
				if !swapIsRight || !cgroup.hold(float64(s.Counter)/1000, 1, file("cpu.stat usage_usec")) ||
					!cgroup.hold(float64(s.WorkingSet), memorySlack, workingSet) {
					t.Errorf("%s is %+v, and its files are %v", name, s, cgroup)
				}
			}
		}
		for _, g := range full.Gauges {
			line := map[sample.Stat]string{
				sample.CPUWaiting: "cpu.pressure some", sample.MemoryStalled: "memory.pressure full",
				sample.IOWaiting: "io.pressure some",
			}[g.Key.Stat]
			if !isContainer && line != "" && g.Key.Of.Pod == key {
				checked++
				if !cgroup.hold(100*g.Value, 0.1, file(line+" avg60")) {
					t.Errorf("%s of %s is %v, and its files are %v", line, name, g.Value, cgroup)
				}
			}
		}
	}
	if checked != 5*6 || swapping != 2 {
		t.Errorf("%d values were checked, and %d containers swap", checked, swapping)
	}
}
