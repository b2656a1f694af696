package decode

import (
	"fmt"
	"strings"
	"testing"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/test/harness/recordings"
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
		{Stat: sample.EphemeralStorage}: 8445952,
		{Stat: sample.ImageFilesystemShare}: float64(
			270553174016-77466849280) / 270553174016,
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
	if off := mustRead(t, (*Decoder).Summary, response, nodeA()); len(off.Gauges)+len(off.Traffic) != 0 ||
		len(off.Samples) != 11 {
		t.Errorf("with the extras off, got %d gauges and %d samples", len(off.Gauges), len(off.Samples))
	}
}

func TestAnRSSOfZeroIsNone(t *testing.T) {
	for rss, want := range map[string]int{"4096": 1, "0": 0, "-1": 0, `"x"`: 0} {
		report := mustRead(t, (*Decoder).Summary, `{"pods":[{"podRef":{"name":"a","namespace":"n"},"memory":{"time":`+
			goodTime+`,"rssBytes":`+rss+`}}]}`, everything())
		if len(report.Gauges) != want {
			t.Errorf("with %s, got %+v", rss, report.Gauges)
		}
	}
}

func TestTrafficIsCountedOnce(t *testing.T) {
	// The nth interface has received 10^n bytes, so each digit of a sum stands for one, the last for the first.
	for _, c := range []struct {
		ofNode     bool
		interfaces string
		want       int64
	}{
		{true, "ens5,ens6,ens5.7,eni12ab,cni0", 11},
		{true, "em1,em2,p2p1,bond0,bond0.7,br-ex", 111},
		{true, "end0,flannel.1,cali12,tunl0,envoy0", 1},
		{true, "wlan0,wlp3s0,wg0,eth0,enx00e04c680001,ib0", 111011},
		{true, "eth0,eth1,eni12ab,dummy0", 11},
		// On Azure, eth0 has the bytes of its virtual function too.
		{true, "eth0,enP9121s1,cbr0", 1},
		{
			true, "Amazon Elastic Network Adapter,Hyper-V Virtual Ethernet Adapter _2,6to4 " +
				"Adapter,Intel[R]82599VirtualFunction", 1001,
		},
		{true, "Microsoft Hyper-V Network Adapter _2,Mellanox ConnectX-4 Lx Virtual Ethernet Adapter", 1},
		{true, "Ethernet,vEthernet (Ethernet),vmxnet3 Ethernet Adapter,Teredo Tunneling Pseudo-Interface", 101},
		{true, "cni0,net1", sample.Absent},
		{false, "eth0,net1,tunl0,tun0,eth0.5,net2", 100011},
		{false, "eth0,eth0-nic,k6t-eth0,tap0,ib0", 10001},
	} {
		var listed []string
		for i, name := range strings.Split(c.interfaces, ",") {
			listed = append(listed, fmt.Sprintf(`{"name":%q,"rxBytes":1%s}`, name, strings.Repeat("0", i)))
		}
		got, sent := trafficOf(t, c.ofNode, `"interfaces":[`+strings.Join(listed, ",")+`]`)
		if got.Bytes != c.want || sent {
			t.Errorf("%s: got %d, want %d; sent traffic, which was not given: %t", c.interfaces,
				got.Bytes, c.want, sent)
		}
	}
}

func trafficOf(t *testing.T, ofNode bool, members string) (received sample.Traffic, hasSent bool) {
	t.Helper()
	network := `"network":{"time":` + goodTime + `,` + members + `}`
	response, pod := `{"node":{`+network+`}}`, sample.Hash(0)
	if !ofNode {
		response, pod = `{"pods":[{"podRef":{"name":"a","namespace":"default"},`+network+`}]}`, podKey("a")
	}
	report := mustRead(t, (*Decoder).Summary, response, everything())
	received, found := findTraffic(report, pod, sample.NetworkReceived)
	if !found {
		received.Bytes = sample.Absent
	}
	_, hasSent = findTraffic(report, pod, sample.NetworkSent)
	return received, hasSent
}

func TestUnusedAndUnknownInterfaces(t *testing.T) {
	const used, unused = `{"name":"enP4p65s0","rxBytes":5,"txBytes":5}`, `{"name":"eth0","rxBytes":0,"txBytes":0}`
	alone, _ := trafficOf(t, true, `"interfaces":[`+used+`]`)
	if beside, _ := trafficOf(t, true,
		`"name":"eth0","rxBytes":0,"interfaces":[`+unused+`,`+used+`]`); beside != alone || alone.Bytes != 5 {
		t.Errorf("an unused interface turns %+v into %+v", alone, beside)
	}
	if got, _ := trafficOf(t, false,
		`"name":"cid-1","rxBytes":7,"interfaces":[{"name":"cid-1","rxBytes":7}]`); got.Bytes != 7 {
		t.Errorf("a Windows pod has %+v", got)
	}
}
