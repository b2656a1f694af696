package decode

import (
	"errors"
	"fmt"
	"io"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

const (
	bufferSize = 32 << 10
	maxDepth   = 64
	// Once a response has given openSamples samples, only pods for which Options.Bound is true are kept. So unknown
	// pods cannot use up maxSamples.
	openSamples = 1024
	maxSamples  = 16384
	// gaugesPerSample is about how many gauges a response has for each sample.
	gaugesPerSample = 4
)

// Every error of a Decoder wraps one of these, unless it comes from the io.Reader.
var (
	ErrMalformed error = &reason.Error{Reason: reason.BadReply, Text: "malformed response"}
	ErrTooLarge  error = &reason.Error{Reason: reason.ReplyTooLarge, Text: "response over the limits"}
	// ErrProvider means that the kubelet said it could not gather the stats.
	ErrProvider error = &reason.Error{
		Reason: reason.KubeletError, Text: "the kubelet reports a scrape error of its own",
	}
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
	// Bound reports whether a pod is bound to this node. It is used only for very long responses, because a kubelet may
	// report a new pod before the inventory has it.
	Bound func(pod sample.Hash) bool
}

// Decoder holds the memory for reading one response at a time. The zero value is
// ready for use. It is not safe for concurrent use.
type Decoder struct {
	buffer  [bufferSize]byte
	summary summaryReader
	lines   []line
}

// input is the buffer through which a response is read.
type input struct {
	source io.Reader
	// data[pos:] is unread; the capacity of data is the whole buffer.
	data []byte
	pos  int
	// readErr is kept until the bytes that came with it have been used.
	readErr error
}

// fill moves the unread bytes to the front of the buffer, and reads more. Earlier slices of the buffer become invalid.
// It reports false at the end of the response, and if the buffer is full.
func (w *input) fill() bool {
	if w.pos > 0 {
		unread := copy(w.data, w.data[w.pos:])
		w.data = w.data[:unread]
		w.pos = 0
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
func (w *input) failure() error {
	if errors.Is(w.readErr, io.EOF) {
		return nil
	}
	return w.readErr
}

// swapEvidence decides which swap values of a response can be trusted. Some kubelets report zero for every container
// without measuring it, except in the full Summary.
type swapEvidence struct {
	// nodeHasSwap is whether there is any swap to report on.
	nodeHasSwap bool
	// zerosAreTrue is set by anything that shows that the zeros were measured.
	zerosAreTrue bool
}

// doubtfulZero replaces a container's swap of zero until resolve is called, unless the pod's total is zero too.
const doubtfulZero = -2

func markDoubtfulSwap(container *sample.Sample, podSwap int64) {
	if container.Swap == 0 && podSwap != 0 {
		container.Swap = doubtfulZero
	}
}

// resolve turns each doubtfulZero into zero or into sample.Absent. On a node without swap, all swap values become
// absent.
func (e swapEvidence) resolve(samples []sample.Sample) {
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
