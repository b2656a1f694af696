package decode

import (
	"testing"

	"github.com/metricsserver/metrics-server/internal/sample"
	"github.com/metricsserver/metrics-server/test/recordings"
)

func everything() Options {
	options := nodeA()
	options.Full, options.Storage, options.Custom = true, true, true
	return options
}

func gaugesOf(report *sample.Report) map[sample.StatKey]float64 {
	gauges := map[sample.StatKey]float64{}
	for _, g := range report.Gauges {
		g.Key.Of.UID = 0
		gauges[g.Key] = g.Value
	}
	return gauges
}

func findTraffic(report *sample.Report, pod sample.Hash, stat sample.Stat) (sample.Traffic, bool) {
	for _, t := range report.Traffic {
		if t.Key.Of.Pod == pod && t.Key.Stat == stat {
			return t, true
		}
	}
	return sample.Traffic{}, false
}

func TestTheRecordedFullSummary(t *testing.T) {
	response, idle := string(recordings.Read("summary-full.json")), podKey("idle")
	report := mustRead(t, (*Decoder).Summary, response, everything())
	gauges := gaugesOf(report)
	for key, want := range map[sample.StatKey]float64{
		{Stat: sample.EphemeralStorage}:                                                             8445952,
		{Stat: sample.ImageFilesystemShare}:                                                         float64(270553174016-77466849280) / 270553174016,
		{Of: sample.Key{Pod: idle}, Stat: sample.EphemeralStorage}:                                  8441856,
		{Of: sample.Key{Pod: idle, Container: sample.HashOf("app")}, Stat: sample.EphemeralStorage}: 45056 + 4096,
		{Of: sample.Key{Pod: idle}, Stat: sample.Processes}:                                         1,
	} {
		if gauges[key] != want {
			t.Errorf("got %v, want %v", gauges[key], want)
		}
	}
	if _, found := gauges[sample.StatKey{Of: sample.Key{Pod: idle}, Stat: sample.CPUWaiting}]; found {
		t.Error("pressure is given, although the recorded kernel has it switched off")
	}
	if received, _ := findTraffic(report, idle, sample.NetworkReceived); received.Bytes != 4056 {
		t.Errorf("received traffic is %+v", received)
	}
	if off := mustRead(t, (*Decoder).Summary, response, nodeA()); len(off.Gauges)+len(off.Traffic) != 0 || len(off.Samples) != 11 {
		t.Errorf("with the extras off, got %d gauges and %d samples", len(off.Gauges), len(off.Samples))
	}
}

func TestAnRSSOfZeroIsNone(t *testing.T) {
	for rss, want := range map[string]int{"4096": 1, "0": 0, "-1": 0, `"x"`: 0} {
		report := mustRead(t, (*Decoder).Summary, `{"pods":[{"podRef":{"name":"a","namespace":"n"},"memory":{"time":`+goodTime+`,"rssBytes":`+rss+`}}]}`, everything())
		if len(report.Gauges) != want {
			t.Errorf("with %s, got %+v", rss, report.Gauges)
		}
	}
}

func TestANodeWithoutEth0SumsItsPhysicalInterfaces(t *testing.T) {
	report := mustRead(t, (*Decoder).Summary, `{"node":{"network":{"time":`+goodTime+`,"name":"","interfaces":[
		{"name":"ens5","rxBytes":1},{"name":"ens6","rxBytes":10},{"name":"ens5.7","rxBytes":100},{"name":"eni12ab","rxBytes":1000},{"name":"cni0","rxBytes":10000}]}}}`, everything())
	if received, _ := findTraffic(report, 0, sample.NetworkReceived); received.Bytes != 11 {
		t.Errorf("received traffic is %+v", received)
	}
	if sent, found := findTraffic(report, 0, sample.NetworkSent); found {
		t.Errorf("sent traffic was not given, but is %+v", sent)
	}
}
