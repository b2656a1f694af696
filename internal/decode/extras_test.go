package decode

import (
	"testing"

	"github.com/metricsserver/metrics-server/internal/ident"
	"github.com/metricsserver/metrics-server/internal/sample"
	"github.com/metricsserver/metrics-server/test/recordings"
)

func everything() Options {
	options := nodeA()
	options.Full, options.Storage, options.Custom = true, true, true
	return options
}

func gaugesOf(report *sample.Report) map[sample.Key]float64 {
	gauges := map[sample.Key]float64{}
	for _, g := range report.Gauges {
		gauges[sample.Key{Pod: g.Key.Pod, Item: g.Key.Item}] = g.Value
	}
	return gauges
}

func TestTheRecordedFullSummary(t *testing.T) {
	reply, idle := string(recordings.Read("summary-full.json")), podKey("idle")
	report := mustRead(t, (*Decoder).Summary, reply, everything())
	gauges := gaugesOf(report)
	for key, want := range map[sample.Key]float64{
		{Item: sample.EphemeralStorage.Own()}:                          8445952,
		{Item: sample.ImageFilesystemShare.Own()}:                      float64(270553174016-77466849280) / 270553174016,
		{Pod: idle, Item: sample.EphemeralStorage.Own()}:               8441856,
		{Pod: idle, Item: sample.EphemeralStorage.Of(ident.Of("app"))}: 45056 + 4096,
		{Pod: idle, Item: sample.Processes.Own()}:                      1,
	} {
		if gauges[key] != want {
			t.Errorf("got %v, want %v", gauges[key], want)
		}
	}
	if _, found := gauges[sample.Key{Pod: idle, Item: sample.CPUWaiting.Own()}]; found {
		t.Error("pressure is given, although the recorded kernel has it switched off")
	}
	if received, _ := find(report, idle, sample.NetworkReceived.Own()); received.Counter != 4056 {
		t.Errorf("received traffic is %+v", received)
	}
	if off := mustRead(t, (*Decoder).Summary, reply, nodeA()); len(off.Gauges) != 0 || len(off.Samples) != 11 {
		t.Errorf("with the extras off, got %d gauges and %d samples", len(off.Gauges), len(off.Samples))
	}
}

func TestANodeWithoutEth0SumsItsPhysicalInterfaces(t *testing.T) {
	report := mustRead(t, (*Decoder).Summary, `{"node":{"network":{"time":`+goodTime+`,"name":"","interfaces":[
		{"name":"ens5","rxBytes":1},{"name":"ens6","rxBytes":10},{"name":"ens5.7","rxBytes":100},{"name":"eni12ab","rxBytes":1000},{"name":"cni0","rxBytes":10000}]}}}`, everything())
	if received, _ := find(report, 0, sample.NetworkReceived.Own()); received.Counter != 11 {
		t.Errorf("received traffic is %+v", received)
	}
	if sent, found := find(report, 0, sample.NetworkSent.Own()); found {
		t.Errorf("sent traffic was not given, but is %+v", sent)
	}
}
