package throttling

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

const (
	periodsFamily   = "container_cpu_cfs_periods_total"
	throttledFamily = "container_cpu_cfs_throttled_periods_total"

	// These limits allow for 4,000 cgroups with a quota, which is several times what a node runs.
	maxLines     = 8000
	maxKeptBytes = 8 << 20
	maxLineBytes = 16 << 10
	// maxCounter is the largest whole number that a float64 holds exactly.
	maxCounter = 1 << 53
)

var errTooLarge = errors.New("the response has too many lines about throttling, or one of them is too long")

// cgroup identifies one instance of a container. If the key has no container, it is the pod's own cgroup.
type cgroup struct {
	key sample.Key
	// path differs between the instances of a container.
	path sample.Hash
}

// counters is one sample of a cgroup. A counter that is missing or out of range is sample.Absent.
type counters struct {
	time               sample.Time
	periods, throttled int64
}

// reader holds the buffers for one response. It is reused, because garbage collection is a large part of the cost.
type reader struct {
	lines *bufio.Reader
	kept  bytes.Buffer
}

func newReader() *reader { return &reader{lines: bufio.NewReaderSize(nil, maxLineBytes)} }

// keepFamilies copies the lines of the two metric families to r.kept. All lines of a family come together, so it stops
// at the first other line after both families. They come early in a kubelet's response.
func (r *reader) keepFamilies(response io.Reader) error {
	r.kept.Reset()
	r.lines.Reset(response)
	defer r.lines.Reset(nil)
	var periodLines, throttledLines int
	// A line that is longer than the buffer arrives in several parts.
	startsLine := true
	for {
		part, err := r.lines.ReadSlice('\n')
		endsLine := !errors.Is(err, bufio.ErrBufferFull)
		if err != nil && endsLine && !errors.Is(err, io.EOF) {
			return err
		}
		name, _, _ := bytes.Cut(part, []byte("{"))
		isPeriods := string(name) == periodsFamily
		switch {
		case !startsLine:
			// Skip the rest of a long line.
		case isPeriods, string(name) == throttledFamily:
			if !endsLine || periodLines+throttledLines == maxLines || r.kept.Len()+len(part) > maxKeptBytes {
				return errTooLarge
			}
			r.keep(part)
			if isPeriods {
				periodLines++
			} else {
				throttledLines++
			}
		case periodLines > 0 && throttledLines > 0:
			return nil
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		startsLine = endsLine
	}
}

// keep copies a line without the labels image and name. They are half of its length, and are not needed.
func (r *reader) keep(line []byte) {
	from, to := bytes.Index(line, []byte(`",image="`)), bytes.Index(line, []byte(`",namespace="`))
	if 0 < from && from < to && bytes.Contains(line[:from], []byte(`,id="`)) {
		r.kept.Write(line[:from])
		line = line[to:]
	}
	r.kept.Write(line)
}

// parse reads what keepFamilies kept.
func (r *reader) parse() (map[cgroup]counters, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&r.kept)
	if err != nil {
		return nil, fmt.Errorf("parsing the lines on throttling: %w", err)
	}
	all := map[cgroup]counters{}
	for _, metric := range families[periodsFamily].GetMetric() {
		id, isWanted := cgroupOf(metric)
		if isWanted {
			all[id] = counters{
				time: sample.Time(metric.GetTimestampMs()), periods: counterOf(metric), throttled: sample.Absent,
			}
		}
	}
	for _, metric := range families[throttledFamily].GetMetric() {
		id, _ := cgroupOf(metric)
		if c, found := all[id]; found && c.time == sample.Time(metric.GetTimestampMs()) {
			c.throttled = counterOf(metric)
			all[id] = c
		}
	}
	return all, nil
}

func counterOf(metric *dto.Metric) int64 {
	if value := metric.GetUntyped().GetValue(); 0 <= value && value <= maxCounter {
		return int64(value)
	}
	return sample.Absent
}

// podInPath returns the pod's UID in a cgroup path such as /kubepods/burstable/podUID/ID, or "" if there is none. The
// systemd driver writes kubepods-burstable-podUID.slice, with "_" in place of each "-" of the UID. isPodCgroup is true
// if the path ends there.
func podInPath(path string) (uid string, isPodCgroup bool) {
	const shortestUID = 32
	for rest, more := path, true; more; {
		var part string
		part, rest, more = strings.Cut(rest, "/")
		i := strings.LastIndex(part, "pod")
		beginsWord := i == 0 || i > 0 && part[i-1] == '-'
		if !beginsWord {
			continue
		}
		uid = strings.TrimSuffix(part[i+len("pod"):], ".slice")
		if len(uid) >= shortestUID {
			return strings.ReplaceAll(uid, "_", "-"), !more
		}
	}
	return "", false
}

// cgroupOf identifies the cgroup of a line. isWanted is true for a container and for a pod's own cgroup. It is false
// for a sandbox and for the node's system services.
func cgroupOf(metric *dto.Metric) (_ cgroup, isWanted bool) {
	label := func(name string) string {
		for _, pair := range metric.GetLabel() {
			if pair.GetName() == name {
				return pair.GetValue()
			}
		}
		return ""
	}
	path := label("id")
	uid, isPodCgroup := podInPath(path)
	key := sample.Key{
		Pod:       sample.HashNamespaced(sample.HashOf(label("namespace")), sample.HashOf(label("pod"))),
		Container: sample.HashOf(label("container")),
		UID:       sample.HashOf(uid),
	}
	return cgroup{key, sample.HashOf(path)}, key.Pod != 0 && isPodCgroup == (key.Container == 0)
}
