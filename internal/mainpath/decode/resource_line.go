package decode

import (
	"bytes"
	"math"
	"strconv"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// family is what a line of /metrics/resource measures.
type family uint8

const (
	cpuFamily family = iota
	memoryFamily
	swapFamily
	startFamily
	scrapeErrorFamily
)

// scope is what a line describes, and so which labels it needs.
type scope uint8

const (
	nodeScope scope = iota
	podScope
	containerScope
)

// line is one parsed line of /metrics/resource. Its value is in nanoseconds for CPU, in bytes for memory and swap, and
// in milliseconds for a start time.
type line struct {
	pod, container sample.Hash
	value          int64
	time           sample.Time
	family         family
	invalid        bool
}

func classify(name []byte) (_ family, _ scope, wanted bool) {
	switch string(name) {
	case "container_cpu_usage_seconds_total":
		return cpuFamily, containerScope, true
	case "container_memory_working_set_bytes":
		return memoryFamily, containerScope, true
	case "container_swap_usage_bytes":
		return swapFamily, containerScope, true
	case "container_start_time_seconds":
		return startFamily, containerScope, true
	case "pod_swap_usage_bytes":
		return swapFamily, podScope, true
	case "node_cpu_usage_seconds_total":
		return cpuFamily, nodeScope, true
	case "node_memory_working_set_bytes":
		return memoryFamily, nodeScope, true
	case "node_swap_usage_bytes":
		return swapFamily, nodeScope, true
	case "resource_scrape_error", "scrape_error":
		return scrapeErrorFamily, nodeScope, true
	}
	return 0, 0, false
}

// verdict is the result of parsing a line.
type verdict uint8

const (
	ignored verdict = iota
	// badLabels is a line whose labels cannot be read, so we do not know which container it describes.
	badLabels
	parsed
)

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

func trimBlanks(text []byte) []byte {
	for len(text) > 0 && isBlank(text[0]) {
		text = text[1:]
	}
	return text
}

// cutField returns what comes before the first blank, and what follows the blanks.
func cutField(text []byte) (field, rest []byte) {
	end := 0
	for end < len(text) && !isBlank(text[end]) {
		end++
	}
	return text[:end], trimBlanks(text[end:])
}

func parseLine(text []byte) (line, verdict) {
	text = trimBlanks(bytes.TrimSuffix(text, []byte("\r")))
	name := text
	if brace := bytes.IndexByte(text, '{'); brace >= 0 {
		name = text[:brace]
	}
	family, scope, wanted := classify(name)
	if !wanted {
		name, _ = cutField(name)
		family, scope, wanted = classify(name)
		if !wanted {
			return line{}, ignored
		}
	}

	labels, rest, ok := parseLabels(trimBlanks(text[len(name):]))
	l := line{family: family}
	if scope != nodeScope {
		l.pod = sample.HashNamespaced(labels.namespace, labels.pod)
	}
	if scope == containerScope {
		l.container = labels.container
	}
	if !ok || scope != nodeScope && l.pod == 0 || scope == containerScope && l.container == 0 {
		return line{}, badLabels
	}

	value, rest := cutField(trimBlanks(rest))
	stamp, rest := cutField(rest)
	number, err := strconv.ParseFloat(string(value), 64)
	l.value, ok = family.scale(number)
	l.invalid = err != nil || !ok || len(rest) > 0
	if len(stamp) > 0 && (family == cpuFamily || family == memoryFamily) {
		millis, err := strconv.ParseInt(string(stamp), 10, 64)
		if err != nil || millis < 1000 || millis >= sample.MaxSeconds*1000 {
			l.invalid = true
		} else {
			l.time = sample.Time(millis)
		}
	}
	return l, parsed
}

// scale converts a value to the unit that line uses for its family.
func (f family) scale(value float64) (int64, bool) {
	switch f {
	case cpuFamily:
		// The result holds the bits of a uint64.
		if nanoseconds := math.Round(value * 1e9); nanoseconds >= 0 && nanoseconds < math.MaxUint64 {
			return int64(uint64(nanoseconds)), true
		}
		return sample.Absent, false
	case startFamily:
		// An unknown start is written as the year 1.
		if value < 1 || value >= sample.MaxSeconds {
			return 0, true
		}
		value *= 1000
	case memoryFamily, swapFamily, scrapeErrorFamily:
	}
	if value >= 0 && value < math.MaxInt64 {
		return int64(value), true
	}
	return sample.Absent, false
}

type lineLabels struct{ namespace, pod, container sample.Hash }

// parseLabels reads the label set that text may begin with.
func parseLabels(text []byte) (labels lineLabels, rest []byte, ok bool) {
	if len(text) == 0 || text[0] != '{' {
		return labels, text, true
	}
	for text = trimBlanks(text[1:]); len(text) > 0; {
		if text[0] == '}' {
			return labels, text[1:], true
		}
		var name, value []byte
		if text[0] == '"' {
			name, text, ok = cutQuoted(text)
		} else {
			end := 0
			for end < len(text) && text[end] != '=' && !isBlank(text[end]) {
				end++
			}
			name, text, ok = text[:end], text[end:], end > 0
		}
		text = trimBlanks(text)
		if !ok || len(text) == 0 || text[0] != '=' {
			break
		}
		value, text, ok = cutQuoted(trimBlanks(text[1:]))
		if !ok {
			break
		}
		switch string(name) {
		case "namespace":
			labels.namespace = sample.HashBytes(value)
		case "pod":
			labels.pod = sample.HashBytes(value)
		case "container":
			labels.container = sample.HashBytes(value)
		}
		text = trimBlanks(text)
		if len(text) > 0 && text[0] == ',' {
			text = trimBlanks(text[1:])
		} else if len(text) > 0 && text[0] != '}' {
			break
		}
	}
	return labels, nil, false
}

// cutQuoted reads the quoted string that text begins with. It removes escapes in place.
func cutQuoted(text []byte) (value, rest []byte, ok bool) {
	if len(text) == 0 || text[0] != '"' {
		return nil, nil, false
	}
	if end := plainEnd(text, 1); end < len(text) && text[end] == '"' {
		return text[1:end], text[end+1:], true
	}
	value = text[1:1]
	for i := 1; i < len(text); i++ {
		c := text[i]
		if c == '"' {
			return value, text[i+1:], true
		}
		if c == '\\' && i+1 < len(text) {
			i++
			c = text[i]
			if c == 'n' {
				c = '\n'
			}
		}
		value = append(value, c)
	}
	return nil, nil, false
}
