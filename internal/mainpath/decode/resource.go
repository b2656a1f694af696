package decode

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// linesPerSample is how many lines we keep for a container: four of its own, and one of its pod.
const linesPerSample = 5

// maxNodeLines leaves room for repeats of the node's three lines.
const maxNodeLines = 1024

// Resource reads a response of /metrics/resource into report.
func (d *Decoder) Resource(response io.Reader, options Options, report *sample.Report) error {
	report.Reset()
	report.ExactTimes = true
	d.lines = d.lines[:0]
	defer func() {
		if cap(d.lines) > 2*openSamples*linesPerSample {
			d.lines = nil
		}
	}()

	w := input{source: response, data: d.buffer[:0]}
	recognized, nodeLines := false, 0
	for {
		text, whole, more := w.nextLine()
		if !more {
			break
		}
		l, verdict := parseLine(text)
		recognized = recognized || verdict != ignored
		// The numbers of a line that was cut off would be wrong.
		l.invalid = l.invalid || !whole
		if verdict == parsed && l.pod == 0 {
			nodeLines++
		}
		switch overlong := text == nil; {
		case overlong, verdict == badLabels:
			report.BadEntries++
		case verdict == ignored:
		case nodeLines > maxNodeLines:
			return fmt.Errorf("%w: more than %d lines about the node itself", ErrTooLarge, maxNodeLines)
		case l.family == scrapeErrorFamily:
			if l.value > 0 {
				return ErrProvider
			}
		case len(d.lines) >= openSamples*linesPerSample && l.pod != 0 && !options.Bound(l.pod):
			// The response is very long, and this pod is not one of the node's.
		case len(d.lines) >= maxSamples*linesPerSample:
			return errTooManyEntries
		default:
			d.lines = append(d.lines, l)
		}
	}
	if err := w.failure(); err != nil {
		return err
	}
	if !recognized {
		return fmt.Errorf("%w: no resource metrics in it", ErrMalformed)
	}
	assemble(d.lines, options, report)
	return nil
}

// nextLine returns the next line, which is valid until the next call. whole is false if the response ends in the middle
// of the line. text is nil if the line is longer than the buffer.
func (w *input) nextLine() (text []byte, whole, more bool) {
	for searched, overlong := 0, false; ; {
		unread := w.data[w.pos:]
		if end := bytes.IndexByte(unread[searched:], '\n'); end >= 0 {
			w.pos += searched + end + 1
			if overlong {
				return nil, false, true
			}
			return unread[:searched+end], true, true
		}
		searched = len(unread)
		if searched == cap(w.data) {
			w.pos, searched, overlong = len(w.data), 0, true
		}
		if !w.fill() {
			text, w.pos = w.data[w.pos:], len(w.data)
			return text, false, len(text) > 0 && !overlong
		}
	}
}

// assemble joins the lines of each node and container into a sample.
func assemble(lines []line, options Options, report *sample.Report) {
	// A pod's own lines have no container, and so come before its containers'.
	slices.SortFunc(lines, func(a, b line) int {
		if a.pod != b.pod {
			return cmp.Compare(a.pod, b.pod)
		}
		return cmp.Compare(a.container, b.container)
	})
	var pod sample.Hash
	podSwap := int64(sample.Absent)
	for len(lines) > 0 {
		n := 1
		for n < len(lines) && lines[n].pod == lines[0].pod && lines[n].container == lines[0].container {
			n++
		}
		s := sampleOf(lines[:n])
		lines = lines[n:]
		if s.Key.Pod != pod {
			pod, podSwap = s.Key.Pod, sample.Absent
		}
		if s.Kind == sample.Container {
			report.ListsPods = true
			if s.Key.Container == 0 {
				podSwap = s.Swap
				if len(lines) == 0 || lines[0].pod != pod {
					report.EmptyPods = append(report.EmptyPods, pod)
				}
				continue
			}
			markDoubtfulSwap(&s, podSwap)
		}
		if s.Fault == reason.InvalidSample {
			report.BadEntries++
		}
		report.Samples = append(report.Samples, s)
	}
	swapEvidence{nodeHasSwap: options.HasSwap}.resolve(report.Samples)
}
