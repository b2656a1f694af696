package view

import (
	"errors"
	"fmt"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/metricsserver/metrics-server/internal/clients/plugin/snapshot"
)

// Rule turns what was observed of a container into the requests to suggest.
type Rule struct {
	// The margins are percentages, which are added to the observed usage.
	CPUMargin, MemoryMargin uint
	MinCPU, MinMemory       resource.QuantityValue
	MinObserved             time.Duration
	// AssumeNotThrottled allows a lower CPU request for a container whose throttling is not measured.
	AssumeNotThrottled bool
}

// DefaultRule returns the defaults of the flags.
func DefaultRule() Rule {
	return Rule{
		MemoryMargin: 15, MinObserved: time.Hour,
		MinCPU:    resource.QuantityValue{Quantity: resource.MustParse("10m")},
		MinMemory: resource.QuantityValue{Quantity: resource.MustParse("32Mi")},
	}
}

// Validate returns an error that names the flag with an invalid value.
func (rule Rule) Validate() error {
	const maxMargin, maxCores, maxBytes = 1000, 1000, 1 << 40
	cores, bytes := rule.MinCPU.AsApproximateFloat64(), rule.MinMemory.AsApproximateFloat64()
	switch {
	case rule.CPUMargin > maxMargin || rule.MemoryMargin > maxMargin:
		return fmt.Errorf("--cpu-margin and --memory-margin are percentages, from 0 to %d", maxMargin)
	case cores < 0 || cores > maxCores:
		return fmt.Errorf("--min-cpu must be from 0 to %d cores, such as 10m", maxCores)
	case bytes != 0 && (bytes < mebibyte || bytes > maxBytes):
		return errors.New("--min-memory must be 0, or from 1Mi to 1Ti, such as 32Mi")
	case rule.MinObserved < 0:
		return errors.New("--min-observed must not be negative")
	}
	return nil
}

const (
	mebibyte = 1 << 20

	// throttledFrom is the throttled ratio from which a container counts as throttled. %THR turns yellow there too.
	throttledFrom = 0.05
	// A container whose percentile reaches this share of its CPU limit counts as throttled too. The throttled ratio
	// could miss it, because that covers only the last minute.
	atLimitFrom = 0.9
)

// caveat says why a suggestion is withheld, or why it differs from what the rule gives. JSON, YAML and CSV show it.
type caveat string

const (
	notObserved     caveat = "not_observed"
	tooShort        caveat = "observed_too_briefly"
	podLevelRequest caveat = "pod_level_request"
	wasOOMKilled    caveat = "oom_killed"
	isThrottled     caveat = "throttled"
	mayBeThrottled  caveat = "may_be_throttled"
)

func (rule Rule) noteFor(c caveat, observed time.Duration) string {
	switch c {
	case notObserved:
		return "not observed yet"
	case tooShort:
		// The note repeats the time, because a narrow screen has no room for the column OBSERVED.
		return fmt.Sprintf("observed for %s, needs %s",
			duration.HumanDuration(observed), duration.HumanDuration(rule.MinObserved))
	case podLevelRequest:
		return "has a pod-level request"
	case wasOOMKilled:
		return "OOM-killed"
	case isThrottled:
		return "throttled"
	case mayBeThrottled:
		return "may be throttled"
	}
	return ""
}

// suggestion is the request to set for one resource. It is withheld if the amount is zero.
type suggestion struct {
	amount float64
	caveat caveat
}

func (rule Rule) suggest(c *workloadContainer, r snapshot.Resource) suggestion {
	switch {
	case !c.isObserved:
		return suggestion{caveat: notObserved}
	case c.observed < rule.MinObserved:
		return suggestion{caveat: tooShort}
	case c.resources[r].hasPodLevelRequest:
		// The scheduler reserves the pod-level request, so a lower request for the container would free nothing.
		return suggestion{caveat: podLevelRequest}
	case r == snapshot.CPU:
		return rule.suggestCPU(c)
	}
	return rule.suggestMemory(c)
}

func (rule Rule) suggestCPU(c *workloadContainer) suggestion {
	cpu := c.resources[snapshot.CPU]
	amount := math.Ceil(max(withMargin(cpu.usage, rule.CPUMargin), float64(rule.MinCPU.MilliValue()), 1))
	isAtLimit := cpu.limit > 0 && cpu.usage >= atLimitFrom*cpu.limit
	if c.throttledRatio >= throttledFrom || isAtLimit {
		return suggestion{amount: max(amount, cpu.request), caveat: isThrottled}
	}
	// Low usage does not rule out throttling: a container that works in short bursts can be throttled in every burst.
	if c.throttlingIsUnknown && !rule.AssumeNotThrottled && amount < cpu.request {
		return suggestion{amount: cpu.request, caveat: mayBeThrottled}
	}
	return suggestion{amount: amount}
}

func (rule Rule) suggestMemory(c *workloadContainer) suggestion {
	memory := c.resources[snapshot.Memory]
	forPeak := func(peak float64) float64 {
		bytes := max(withMargin(peak, rule.MemoryMargin), float64(rule.MinMemory.Value()), 1)
		return math.Ceil(bytes/mebibyte) * mebibyte
	}
	if c.oomKilled {
		// The container reached its limit, even if no sample shows that.
		peak := max(memory.usage, memory.limit)
		return suggestion{amount: max(forPeak(peak), memory.request), caveat: wasOOMKilled}
	}
	return suggestion{amount: forPeak(memory.usage)}
}

func withMargin(amount float64, percent uint) float64 { return amount * float64(100+percent) / 100 }
