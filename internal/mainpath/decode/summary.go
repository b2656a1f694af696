package decode

import (
	"cmp"
	"fmt"
	"io"
	"strconv"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

type summaryReader struct {
	scanner
	options Options
	report  *sample.Report
	swap    swapEvidence
	// sawPressure is whether any stall time is above zero. Kernels without
	// pressure accounting make the kubelet report zeros throughout.
	sawPressure bool
}

// Summary reads a response of /stats/summary into report.
func (d *Decoder) Summary(response io.Reader, options Options, report *sample.Report) error {
	report.Reset()
	r := &d.summary
	*r = summaryReader{
		options: options, report: report, swap: swapEvidence{nodeHasSwap: options.HasSwap, zerosAreTrue: options.Full},
	}
	r.input = input{source: response, data: d.buffer[:0]}
	defer func() { *r = summaryReader{} }()

	if r.peek() != '{' {
		r.failSyntax("an object")
	}
	isSummary := false
	r.enter('{')
	for r.member() {
		switch string(r.key) {
		case "node":
			isSummary = r.node() || isSummary
		case "pods":
			isSummary = r.pods() || isSummary
		default:
			r.skip()
		}
	}
	// Only white space may follow the object.
	r.peek()
	if r.pos < len(r.data) || r.failure() != nil {
		r.failSyntax("the end")
	}
	if r.err != nil {
		return r.err
	}
	if !isSummary {
		return fmt.Errorf("%w: JSON with neither a node nor pods", ErrMalformed)
	}
	r.swap.resolve(report.Samples)
	r.dropUnsupportedPressure()
	return nil
}

func (r *summaryReader) node() bool {
	if r.enter('{') != present {
		return false
	}
	node := sample.Blank(sample.Node)
	for r.member() {
		switch string(r.key) {
		case "nodeName":
			r.report.OtherNode = ""
			name, _ := r.text()
			if string(name) != r.options.NodeName {
				r.report.OtherNode = string(name)
			}
		default:
			if !r.usageMember(&node) && !r.nodeExtra() {
				r.skip()
			}
		}
	}
	// Virtual kubelets name the node, and give no stats for it.
	if node.Fault != reason.None || node.Time != 0 || !node.Empty() {
		r.add(node)
	}
	return true
}

func (r *summaryReader) pods() bool {
	switch r.enter('[') {
	case null:
		return true
	case wrongType:
		r.fail(fmt.Errorf("%w: pods is not a list", ErrMalformed))
		return false
	case present:
	}
	for r.more(']') {
		r.pod()
	}
	return true
}

func (r *summaryReader) pod() {
	if r.enter('{') != present {
		r.report.BadEntries++
		return
	}
	report := r.report
	firstSample, firstTraffic, firstGauge := len(report.Samples), len(report.Traffic), len(report.Gauges)
	var pod, uid sample.Hash
	podTotal := sample.Blank(sample.Container)
	for r.member() {
		switch string(r.key) {
		case "podRef":
			pod, uid = r.reference()
		case "containers":
			r.containers()
		case "swap":
			r.usageMember(&podTotal)
		default:
			if !r.podExtra(&podTotal) {
				r.skip()
			}
		}
	}

	long := len(report.Samples)+len(report.Traffic) > openSamples || len(report.Gauges) > openSamples*gaugesPerSample
	if pod == 0 || long && !r.options.Bound(pod) {
		// Take back all that this pod has added.
		report.Samples = report.Samples[:firstSample]
		report.Traffic = report.Traffic[:firstTraffic]
		report.Gauges = report.Gauges[:firstGauge]
		if pod == 0 {
			report.BadEntries++
		}
		return
	}
	report.ListsPods = true
	if len(report.Samples) == firstSample && len(report.EmptyPods) < maxSamples {
		report.EmptyPods = append(report.EmptyPods, pod)
	}
	// podRef may come after the pod's stats, so their keys are filled in only now.
	for i := firstSample; i < len(report.Samples); i++ {
		s := &report.Samples[i]
		s.Key.Pod, s.Key.UID = pod, uid
		markDoubtfulSwap(s, podTotal.Swap)
	}
	for i := firstTraffic; i < len(report.Traffic); i++ {
		report.Traffic[i].Key.Of = sample.Key{Pod: pod, UID: uid}
	}
	r.claimGauges(firstGauge, pod, uid, podTotal.Time)
}

// reference reads a podRef or a pvcRef. The key is zero if the reference is invalid.
func (r *summaryReader) reference() (key, uid sample.Hash) {
	if r.enter('{') != present {
		return 0, 0
	}
	var namespace, name sample.Hash
	invalid := false
	for r.member() {
		switch string(r.key) {
		case "namespace":
			namespace = r.name()
		case "name":
			name = r.name()
		case "uid":
			text, state := r.text()
			uid, invalid = sample.HashBytes(text), state == wrongType
		default:
			r.skip()
		}
	}
	if invalid {
		return 0, 0
	}
	return sample.HashNamespaced(namespace, name), uid
}

func (r *summaryReader) containers() {
	state := r.enter('[')
	if state != present {
		if state == wrongType {
			r.report.BadEntries++
		}
		return
	}
	for r.more(']') {
		container, storage := sample.Blank(sample.Container), containerStorage{}
		for ok := r.enter('{') == present; ok && r.member(); {
			if string(r.key) == "name" {
				container.Key.Container = r.name()
			} else if !r.usageMember(&container) && !r.containerExtra(&storage) {
				r.skip()
			}
		}
		if container.Key.Container == 0 {
			r.report.BadEntries++
			continue
		}
		r.add(container)
		r.addContainerStorage(container.Key.Container, storage)
	}
}

func (r *summaryReader) add(s sample.Sample) {
	if len(r.report.Samples) >= maxSamples {
		r.fail(errTooManyEntries)
		return
	}
	if s.Fault == reason.InvalidSample {
		r.report.BadEntries++
	}
	r.report.Samples = append(r.report.Samples, s)
}

// usageMember reads the current member into s, if it is one that both nodes and containers have. It reports whether it
// did.
func (r *summaryReader) usageMember(s *sample.Sample) bool {
	valid := true
	switch string(r.key) {
	case "startTime":
		var state presence
		s.Start, state = r.time()
		valid = state != wrongType
	case "cpu":
		valid = r.cpu(s)
	case "memory":
		valid = r.memory(s)
	case "swap":
		r.swapUsage(s)
	default:
		return false
	}
	if !valid {
		s.Fault = reason.InvalidSample
	}
	return true
}

func (r *summaryReader) cpu(s *sample.Sample) (valid bool) {
	state := r.enter('{')
	valid = state != wrongType
	var at sample.Time
	var stalls pressure
	for state == present && r.member() {
		switch string(r.key) {
		case "time":
			valid = r.sampleTime(&at) && valid
		case "usageCoreNanoSeconds":
			valid = r.counter(&s.Counter) && valid
		case "usageNanoCores":
			valid = r.amount(&s.Rate) && valid
		default:
			r.pressureOrSkip(s.Kind == sample.Node, &stalls)
		}
		if s.Kind != sample.Node && at != 0 && s.Counter != sample.NoCounter && s.Rate != sample.Absent {
			// A container's other members are not needed.
			r.leave()
			break
		}
	}
	s.Time = cmp.Or(at, s.Time)
	r.addPressure(sample.CPUWaiting, at, stalls)
	return valid
}

func (r *summaryReader) memory(s *sample.Sample) (valid bool) {
	state := r.enter('{')
	valid = state != wrongType
	var at sample.Time
	var stalls pressure
	for state == present && r.member() {
		switch string(r.key) {
		case "time":
			valid = r.sampleTime(&at) && valid
		case "workingSetBytes":
			valid = r.amount(&s.WorkingSet) && valid
		default:
			r.pressureOrSkip(s.Kind == sample.Node, &stalls)
		}
		if s.Kind != sample.Node && at != 0 && s.WorkingSet != sample.Absent {
			// A container's other members are not needed.
			r.leave()
			break
		}
	}
	// CPU and memory are sampled together, so the memory's time is used if the CPU has none.
	s.Time = cmp.Or(s.Time, at)
	r.addPressure(sample.MemoryWaiting, at, stalls)
	return valid
}

// swapUsage reads the swap stats. A bad value does not make the sample invalid, since CPU and memory are still right.
func (r *summaryReader) swapUsage(s *sample.Sample) {
	for ok := r.enter('{') == present; ok && r.member(); {
		switch {
		case string(r.key) == "swapUsageBytes":
			r.amount(&s.Swap)
		case s.Kind == sample.Node && string(r.key) == "swapAvailableBytes":
			var available int64
			r.amount(&available)
			r.swap.nodeHasSwap = r.swap.nodeHasSwap || available > 0
		default:
			r.skip()
		}
	}
}

func (r *summaryReader) name() sample.Hash {
	text, _ := r.text()
	return sample.HashBytes(text)
}

// amount reads a whole number that is not negative. It reports false for anything else, except null.
func (r *summaryReader) amount(into *int64) (valid bool) {
	text, state := r.number()
	n, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		*into = sample.Absent
		return state == null
	}
	*into = n
	return true
}

// counter is amount for a CPU counter, which may use all 64 bits.
func (r *summaryReader) counter(into *uint64) (valid bool) {
	text, state := r.number()
	n, err := strconv.ParseUint(string(text), 10, 64)
	if err != nil || n == sample.NoCounter {
		*into = sample.NoCounter
		return state == null
	}
	*into = n
	return true
}
