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

	"github.com/metricsserver/metrics-server/internal/sample"
)

const (
	periodsFamily   = "container_cpu_cfs_periods_total"
	throttledFamily = "container_cpu_cfs_throttled_periods_total"

	// These allow for 4,000 cgroups with a limit, several times what a node runs.
	maxLines     = 8000
	maxKeptBytes = 8 << 20
	maxLineBytes = 16 << 10
	// maxCounter is the last whole number that the format holds exactly.
	maxCounter = 1 << 53
)

var errTooLarge = errors.New("the response has too many lines on throttling, or too long a one")

// cgroup is one instance of a container, or a pod's own cgroup if the key has no container.
type cgroup struct {
	key sample.Key
	// path differs between the instances of a container.
	path sample.Hash
}

// counters is one sample of a cgroup. A counter that was not given, or cannot be true, is sample.Absent.
type counters struct {
	time               sample.Time
	periods, throttled int64
}

// reader holds the buffers for one response. It is reused, since collecting garbage is much of the cost.
type reader struct {
	lines *bufio.Reader
	kept  bytes.Buffer
}

func newReader() *reader { return &reader{lines: bufio.NewReaderSize(nil, maxLineBytes)} }

// keepFamilies keeps the lines of the two families. A family's lines stand together, so it stops
// reading once both have passed, which is early in a kubelet's response.
func (r *reader) keepFamilies(response io.Reader) error {
	r.kept.Reset()
	r.lines.Reset(response)
	defer r.lines.Reset(nil)
	var periods, throttled int
	for isStart := true; ; {
		line, err := r.lines.ReadSlice('\n')
		isWhole := !errors.Is(err, bufio.ErrBufferFull)
		if err != nil && isWhole && !errors.Is(err, io.EOF) {
			return err
		}
		name, _, _ := bytes.Cut(line, []byte("{"))
		switch isPeriods := string(name) == periodsFamily; {
		case !isStart:
		case isPeriods, string(name) == throttledFamily:
			if !isWhole || periods+throttled == maxLines || r.kept.Len()+len(line) > maxKeptBytes {
				return errTooLarge
			}
			r.keep(line)
			if isPeriods {
				periods++
			} else {
				throttled++
			}
		case periods > 0 && throttled > 0:
			return nil
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		isStart = isWhole
	}
}

// keep spares the parser the labels image and name, which are half of a line.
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
		if id, isPods := cgroupOf(metric); isPods {
			all[id] = counters{sample.Time(metric.GetTimestampMs()), counterOf(metric), sample.Absent}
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

// podInPath returns the UID in a path such as /kubepods/burstable/podUID/ID, or none. The systemd driver
// writes kubepods-burstable-podUID.slice, with _ for -.
func podInPath(path string) (uid string, isPodsOwn bool) {
	const shortestUID = 32
	for rest, more := path, true; more; {
		var part string
		part, rest, more = strings.Cut(rest, "/")
		if i := strings.LastIndex(part, "pod"); i == 0 || i > 0 && part[i-1] == '-' {
			if uid := strings.TrimSuffix(part[i+len("pod"):], ".slice"); len(uid) >= shortestUID {
				return strings.ReplaceAll(uid, "_", "-"), !more
			}
		}
	}
	return "", false
}

// cgroupOf refuses the cgroups of the node's own services, and sandboxes.
func cgroupOf(metric *dto.Metric) (_ cgroup, isPods bool) {
	label := func(name string) string {
		for _, pair := range metric.GetLabel() {
			if pair.GetName() == name {
				return pair.GetValue()
			}
		}
		return ""
	}
	path := label("id")
	uid, isPodsOwn := podInPath(path)
	key := sample.Key{
		Pod:       sample.HashNamespaced(sample.HashOf(label("namespace")), sample.HashOf(label("pod"))),
		Container: sample.HashOf(label("container")),
		UID:       sample.HashOf(uid),
	}
	return cgroup{key, sample.HashOf(path)}, key.Pod != 0 && isPodsOwn == (key.Container == 0)
}
