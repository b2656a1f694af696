package throttling

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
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

// keepFamilies returns the lines of the two families. A family's lines stand together, so it stops
// reading once both have passed, which is within the first hundredth of a kubelet's response.
func keepFamilies(response io.Reader) (*bytes.Buffer, error) {
	kept, lines := new(bytes.Buffer), bufio.NewReaderSize(response, maxLineBytes)
	var periods, throttled int
	for isStart := true; ; {
		line, err := lines.ReadSlice('\n')
		isWhole := !errors.Is(err, bufio.ErrBufferFull)
		if err != nil && isWhole && !errors.Is(err, io.EOF) {
			return nil, err
		}
		name, _, _ := bytes.Cut(line, []byte("{"))
		switch isPeriods := string(name) == periodsFamily; {
		case !isStart:
		case isPeriods, string(name) == throttledFamily:
			if !isWhole || periods+throttled == maxLines || kept.Len()+len(line) > maxKeptBytes {
				return nil, errTooLarge
			}
			if kept.Write(line); isPeriods {
				periods++
			} else {
				throttled++
			}
		case periods > 0 && throttled > 0:
			return kept, nil
		}
		if errors.Is(err, io.EOF) {
			return kept, nil
		}
		isStart = isWhole
	}
}

// parse reads what keepFamilies kept.
func parse(lines io.Reader) (map[cgroup]counters, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(lines)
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

// podInPath finds a pod's UID, and what lies beneath the pod's cgroup. The systemd driver writes _ for -.
var podInPath = regexp.MustCompile(`[/-]pod([0-9a-f_-]{32,36})(?:\.slice)?(.*)`)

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
	key := sample.Key{
		Pod:       sample.HashNamespaced(sample.HashOf(label("namespace")), sample.HashOf(label("pod"))),
		Container: sample.HashOf(label("container")),
	}
	isPodsOwn := false
	if match := podInPath.FindStringSubmatch(path); match != nil {
		key.UID, isPodsOwn = sample.HashOf(strings.ReplaceAll(match[1], "_", "-")), match[2] == ""
	}
	return cgroup{key, sample.HashOf(path)}, key.Pod != 0 && isPodsOwn == (key.Container == 0)
}
