package decode

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
	strictjson "sigs.k8s.io/json"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/test/harness/recordings"
)

// readBothWays also reads the response a byte at a time, which must change nothing.
func readBothWays(t *testing.T, read format, response []byte, options Options) (*sample.Report, error) {
	t.Helper()
	var whole, dripped sample.Report
	err := read(new(Decoder), bytes.NewReader(response), options, &whole)
	drippedErr := read(new(Decoder), iotest.OneByteReader(bytes.NewReader(response)), options, &dripped)
	if (err == nil) != (drippedErr == nil) ||
		err == nil && (!slices.Equal(whole.Samples, dripped.Samples) ||
			!slices.Equal(whole.Traffic, dripped.Traffic) || !slices.Equal(whole.Gauges, dripped.Gauges)) {
		t.Fatalf("read whole: %v, %+v\nread by the byte: %v, %+v", err, whole, drippedErr, dripped)
	}
	return &whole, err
}

// FuzzSummary holds the reader to the library's decoding into the kubelet's own types.
func FuzzSummary(f *testing.F) {
	for _, name := range []string{"summary.json", "summary-full.json", "runtime-zeros-summary.json"} {
		f.Add(recordings.Read(name))
	}
	f.Add([]byte(`{"pods":[` + podJSON("a\"\u00e9", goodContainer) + `],"x":["\\",{"y":null}]}`))
	f.Add([]byte(`{"pods":[{"podRef":{"name":"\u0061","namespace":"n"},"io":{"time":` + goodTime +
		`,"psi":{"some":{"total":1,"avg60":2.5}}},` +
		`"network":{"time":` + goodTime + `,"rxBytes":4},"volume":[{"time":` + goodTime +
		`,"usedBytes":1,"capacityBytes":3,"pvcRef":{"name":"c","namespace":"n"}}]}]}`))
	f.Add([]byte(indented(f, `{"x":{"a":"}","b":[{"c":"\"{"},"],"]},"pods":[`+podJSON("p", goodContainer)+`]}`)))
	f.Fuzz(func(t *testing.T, response []byte) {
		report, err := readBothWays(t, (*Decoder).Summary, response, everything())
		var summary stats.Summary
		repeats, libraryErr := strictjson.UnmarshalStrict(response, &summary, strictjson.DisallowDuplicateFields)
		// The library's types cannot tell the year 1 from no time.
		if libraryErr != nil || len(repeats) > 0 || errors.Is(err, ErrTooLarge) ||
			bytes.Contains(response, []byte("0001-")) || bytes.Contains(response, []byte("0000-")) {
			return
		}
		want := referenceSamples(&summary)
		if err != nil {
			if len(want) > 0 {
				t.Fatalf("the library reads it, but: %v", err)
			}
			return
		}
		got := slices.DeleteFunc(slices.Clone(report.Samples),
			func(s sample.Sample) bool { return s.Kind != sample.Node && s.Kind != sample.Container })
		slices.SortStableFunc(got, func(a, b sample.Sample) int { return int(a.Kind) - int(b.Kind) })
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(),
			cmpopts.IgnoreFields(sample.Sample{}, "Swap")); diff != "" {
			t.Fatalf("(-library +ours)\n%s", diff)
		}
		for i := range got {
			if got[i].Swap != sample.Absent && got[i].Swap != want[i].Swap {
				t.Fatalf("swap is %d, and the library's %d", got[i].Swap, want[i].Swap)
			}
		}
		assertPodExtrasAreTheLibrarys(t, report, &summary)
	})
}

func referenceSamples(summary *stats.Summary) (samples []sample.Sample) {
	for _, pod := range summary.Pods {
		for _, c := range pod.Containers {
			s := referenceSample(sample.Container, c.StartTime, c.CPU, c.Memory, c.Swap)
			s.Key = referenceKey(pod.PodRef, sample.HashOf(c.Name))
			if s.Key.Pod != 0 && c.Name != "" {
				samples = append(samples, s)
			}
		}
	}
	n := &summary.Node
	node := referenceSample(sample.Node, n.StartTime, n.CPU, n.Memory, n.Swap)
	if node.Fault != reason.None || node.Time != 0 || !node.Empty() {
		samples = append(samples, node)
	}
	return samples
}

func referenceKey(pod stats.PodReference, container sample.Hash) sample.Key {
	return sample.Key{
		Pod: sample.HashNamespaced(sample.HashOf(pod.Namespace), sample.HashOf(pod.Name)), Container: container,
		UID: sample.HashOf(pod.UID),
	}
}

func referenceSample(
	kind sample.Kind, start metav1.Time, cpu *stats.CPUStats, memory *stats.MemoryStats, swap *stats.SwapStats,
) sample.Sample {
	s := sample.Blank(kind)
	s.Start = sample.TimeOf(start.Time)
	amount := func(n *uint64) int64 {
		if n != nil && *n <= math.MaxInt64 {
			return int64(*n)
		} else if n != nil {
			s.Fault = reason.InvalidSample
		}
		return sample.Absent
	}
	moment := func(at metav1.Time) sample.Time {
		if !at.IsZero() && sample.TimeOf(at.Time) == 0 {
			s.Fault = reason.InvalidSample
		}
		return sample.TimeOf(at.Time)
	}
	if cpu != nil {
		s.Time, s.Rate = moment(cpu.Time), amount(cpu.UsageNanoCores)
		if cpu.UsageCoreNanoSeconds != nil {
			s.Counter = *cpu.UsageCoreNanoSeconds
			if s.Counter == sample.NoCounter {
				s.Fault = reason.InvalidSample
			}
		}
	}
	if memory != nil {
		if at := moment(memory.Time); s.Time == 0 {
			s.Time = at
		}
		s.WorkingSet = amount(memory.WorkingSetBytes)
	}
	if swap != nil && swap.SwapUsageBytes != nil {
		s.Swap = int64(*swap.SwapUsageBytes)
	}
	return s
}

func assertPodExtrasAreTheLibrarys(t *testing.T, report *sample.Report, summary *stats.Summary) {
	t.Helper()
	known := map[sample.StatKey][]float64{}
	for i := range summary.Pods {
		referenceExtras(&summary.Pods[i], known)
	}
	check := func(key sample.StatKey, value float64) {
		if key.Of.Pod != 0 && !slices.Contains(known[key], value) {
			t.Fatalf("stat %d is %v, and the library's %v", key.Stat, value, known[key])
		}
	}
	for _, g := range report.Gauges {
		check(g.Key, g.Value)
	}
	for _, traffic := range report.Traffic {
		check(traffic.Key, float64(traffic.Bytes))
	}
}

func referenceExtras(pod *stats.PodStats, known map[sample.StatKey][]float64) {
	add := func(key sample.StatKey, value float64) {
		key.Of = referenceKey(pod.PodRef, key.Of.Container)
		known[key] = append(known[key], value)
	}
	number := func(n *uint64) float64 {
		if n == nil {
			return math.NaN()
		}
		return float64(*n)
	}
	pressure := func(waiting sample.Stat, psi *stats.PSIStats) {
		if psi != nil {
			add(sample.StatKey{Stat: waiting}, psi.Some.Avg60/100)
			add(sample.StatKey{Stat: waiting + 1}, psi.Full.Avg60/100)
		}
	}
	if pod.CPU != nil {
		pressure(sample.CPUWaiting, pod.CPU.PSI)
	}
	if pod.Memory != nil {
		pressure(sample.MemoryWaiting, pod.Memory.PSI)
		add(sample.StatKey{Stat: sample.RSS}, number(pod.Memory.RSSBytes))
	}
	if pod.IO != nil {
		pressure(sample.IOWaiting, pod.IO.PSI)
	}
	if pod.Network != nil {
		add(sample.StatKey{Stat: sample.NetworkReceived}, number(pod.Network.RxBytes))
		add(sample.StatKey{Stat: sample.NetworkSent}, number(pod.Network.TxBytes))
	}
	if pod.EphemeralStorage != nil {
		add(sample.StatKey{Stat: sample.EphemeralStorage}, number(pod.EphemeralStorage.UsedBytes))
	}
	if pod.ProcessStats != nil {
		add(sample.StatKey{Stat: sample.Processes}, number(pod.ProcessStats.ProcessCount))
	}
	for _, c := range pod.Containers {
		if c.Rootfs != nil && c.Logs != nil {
			add(sample.StatKey{Of: sample.Key{Container: sample.HashOf(c.Name)}, Stat: sample.EphemeralStorage},
				number(c.Rootfs.UsedBytes)+number(c.Logs.UsedBytes))
		}
	}
	for _, v := range pod.VolumeStats {
		if v.PVCRef != nil {
			claim := sample.HashNamespaced(sample.HashOf(v.PVCRef.Namespace), sample.HashOf(v.PVCRef.Name))
			add(sample.StatKey{Claim: claim, Stat: sample.VolumeUsed}, number(v.UsedBytes))
			add(sample.StatKey{Claim: claim, Stat: sample.VolumeCapacity}, number(v.CapacityBytes))
			add(sample.StatKey{Claim: claim, Stat: sample.VolumeAvailable}, number(v.AvailableBytes))
			add(sample.StatKey{Claim: claim, Stat: sample.VolumeInodes}, number(v.Inodes))
			add(sample.StatKey{Claim: claim, Stat: sample.VolumeInodesUsed}, number(v.InodesUsed))
			add(sample.StatKey{Claim: claim, Stat: sample.VolumeUsedShare}, number(v.UsedBytes)/number(v.CapacityBytes))
			add(sample.StatKey{Claim: claim, Stat: sample.VolumeInodesShare}, number(v.InodesUsed)/number(v.Inodes))
		}
	}
}
