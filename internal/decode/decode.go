// Package decode reads a kubelet's Summary or /metrics/resource response into a
// sample.Report.
//
// Both readers are written by hand, because the libraries' cannot pass over one
// bad entry, need the whole response in memory, and cost many times as much (see the
// benchmarks). They work through a fixed buffer, whatever the size of the response.
// Fuzz tests hold them to the results of the libraries.
//
// summary.go reads the Summary with the scanner in json.go, and resource.go the other format.
package decode

import (
	"errors"
	"fmt"
	"io"

	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

const (
	bufferSize = 32 << 10
	maxDepth   = 64
	// Past openSamples, only the pods that Options.Bound names are kept.
	openSamples = 1024
	maxSamples  = 16384
	// A pod has a few times as many gauges as samples.
	gaugesPerSample = 4
)

// The errors of a response wrap one of these, unless they come from the reader.
var (
	ErrMalformed error = &reason.Error{Reason: reason.BadReply, Text: "malformed response"}
	ErrTooLarge  error = &reason.Error{Reason: reason.ReplyTooLarge, Text: "response over the limits"}
	// ErrProvider means that the kubelet said it could not gather the stats.
	ErrProvider error = &reason.Error{Reason: reason.KubeletError, Text: "the kubelet reports a scrape error of its own"}
)

var errTooManyEntries = fmt.Errorf("%w: more than %d entries", ErrTooLarge, maxSamples)

// Options describe the node and what is wanted from its response.
type Options struct {
	NodeName string
	// HasSwap is whether the Node object states a swap capacity.
	HasSwap bool
	// Full is whether the response is the full Summary.
	Full bool
	// Storage asks for ephemeral storage, and Custom for all other stats.
	Storage, Custom bool
	// Bound reports whether a pod is bound to this node. It is only asked about
	// long responses, since a new pod may be reported before we know of it.
	Bound func(pod sample.Hash) bool
}

// Decoder holds the memory for reading one response at a time. The zero value is
// ready for use. It is not safe for concurrent use.
type Decoder struct {
	buffer  [bufferSize]byte
	summary summaryReader
	lines   []line
}

// window is the part of a response that has been read and not yet used.
type window struct {
	source io.Reader
	// data[pos:] is unread; the capacity of data is the whole buffer.
	data []byte
	pos  int
	// readErr is kept until the bytes that came with it have been used.
	readErr error
}

// fill moves the unread bytes to the front, which voids all slices of the
// buffer, and reads more. It fails at the end of the response and on a full buffer.
func (w *window) fill() bool {
	if w.pos > 0 {
		w.data, w.pos = w.data[:copy(w.data, w.data[w.pos:])], 0
	}
	for w.readErr == nil && len(w.data) < cap(w.data) {
		var n int
		n, w.readErr = w.source.Read(w.data[len(w.data):cap(w.data)])
		if n > 0 {
			w.data = w.data[:len(w.data)+n]
			return true
		}
	}
	return false
}

// failure returns the reader's error, unless the response simply ended.
func (w *window) failure() error {
	if errors.Is(w.readErr, io.EOF) {
		return nil
	}
	return w.readErr
}

// swapEvidence decides which swap stats of a response are true. Some kubelets
// fill in a zero for every container, in all but the full Summary.
type swapEvidence struct {
	// nodeHasSwap is whether there is any swap to report on.
	nodeHasSwap bool
	// zerosAreTrue is set by anything that shows that the zeros were measured.
	zerosAreTrue bool
}

// doubtfulZero marks a container's zero that its pod's stat does not confirm.
const doubtfulZero = -2

func markDoubtfulSwap(container *sample.Sample, podSwap int64) {
	if container.Swap == 0 && podSwap != 0 {
		container.Swap = doubtfulZero
	}
}

func (e swapEvidence) settle(samples []sample.Sample) {
	for i := range samples {
		s := &samples[i]
		if s.Kind == sample.Node && s.Swap == 0 || s.Kind == sample.Container && s.Swap > 0 {
			e.zerosAreTrue = true
		}
		if s.Kind == sample.Node && s.Swap > 0 {
			e.nodeHasSwap = true
		}
	}
	for i := range samples {
		switch s := &samples[i]; {
		case !e.nodeHasSwap, s.Swap == doubtfulZero && !e.zerosAreTrue:
			s.Swap = sample.Absent
		case s.Swap == doubtfulZero:
			s.Swap = 0
		}
	}
}
