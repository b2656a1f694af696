package storage

import (
	"time"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// responseHistory is what a series of responses from one kubelet shows, beyond the samples.
type responseHistory struct {
	// keepFor is how long values outlast the last response.
	keepFor time.Duration
	// answeredAt is when the last response came, received is the same on the node's clock, and delay is how long it
	// took.
	answeredAt   sample.Instant
	received     sample.Time
	delay        time.Duration
	clockJump    clockJump
	boot, origin sample.Hash
}

// clockJump is the last time that a response showed that the node's clock had been set.
type clockJump struct {
	seenAt sample.Instant
	// latestTime is the latest that the clock has shown around a jump. Only a later time is surely from after it.
	latestTime sample.Time
}

func newResponseHistory(keepFor time.Duration) responseHistory {
	return responseHistory{keepFor: keepFor, answeredAt: sample.LongAgo, clockJump: clockJump{seenAt: sample.LongAgo}}
}

func (h *responseHistory) expired(now sample.Instant) bool { return now.Sub(h.answeredAt) > h.keepFor }

// maxWait is how long a series waits for a new sample before it says that the kubelet takes none.
func (h *responseHistory) maxWait() time.Duration { return max(h.keepFor, 4*sample.Period) }

// continues reports whether a response has the same counters as the last one.
func (h *responseHistory) continues(report *sample.Report, machine sample.Machine, now sample.Instant) bool {
	rebooted := h.boot != 0 && machine.Boot != 0 && h.boot != machine.Boot
	return !rebooted && h.origin == report.Origin && !h.expired(now)
}

// add takes note of a response.
func (h *responseHistory) add(report *sample.Report, machine sample.Machine, now sample.Instant) response {
	if report.ClockMoved {
		h.clockJump.seenAt = now
		h.clockJump.latestTime = max(h.clockJump.latestTime, report.Received)
	}
	if report.ClockMoved && h.received != 0 {
		withoutJump := h.received + sample.Time(now.Sub(h.answeredAt).Milliseconds())
		h.clockJump.latestTime = max(h.clockJump.latestTime, withoutJump)
	}
	delay := report.Received.Sub(report.Sent)
	// A sample with no time was taken at some moment during its request. A constant delay causes no error.
	delayChanged := (delay - h.delay).Abs() > now.Sub(h.answeredAt)/10
	h.answeredAt, h.received, h.delay = now, report.Received, delay
	h.boot, h.origin = machine.Boot, report.Origin
	return response{
		report: report, machine: machine, now: now, clockJump: h.clockJump, delayChanged: delayChanged,
	}
}
