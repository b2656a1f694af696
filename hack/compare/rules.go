package main

import (
	"slices"
	"time"

	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
	"github.com/metricsserver/metrics-server/test/harness/testbed"
	"github.com/metricsserver/metrics-server/test/harness/world"
)

const (
	// headStart is what the timing of scrapes can give one server over the other:
	// a resolution between their phases, and one for a scrape that repeats a sample.
	headStart = 2 * testbed.Resolution
	// noticed is when a server has seen a fault begin or end: after a resolution and a timeout.
	noticed = testbed.Resolution + 10*time.Second + world.Lag
	// outlived is how long our values outlive a kubelet's last response.
	outlived = 3 * testbed.Resolution
)

// The reasons for an absence that rules refer to.
const (
	waitingForScrape       = "waiting_for_scrape"
	waitingForSecondSample = "waiting_for_second_sample"
	notReported            = "not_reported"
)

// rule explains one kind of difference. Its texts are a row of the table in the docs.
type rule struct {
	situation, upstream, ours string
	holds                     func(*difference) bool
}

// explain returns the situation of the first rule that holds, or "".
func explain(rules []rule, d *difference) string {
	i := slices.IndexFunc(rules, func(r rule) bool { return r.holds(d) })
	if i < 0 || d.ours.wrong() {
		return ""
	}
	return rules[i].situation
}

// under reports whether one of the faults holds, or may still be in a server's samples.
func (d *difference) under(faults ...simkubelet.Fault) bool {
	return slices.Contains(faults, d.fault) || slices.Contains(faults, d.previous) && d.sinceFault <= world.SettleTime
}

// onlyOursIsTrue reports that we have the present value, and upstream has none or a wrong one.
func (d *difference) onlyOursIsTrue() bool {
	return d.ours.present() && (d.theirs.absent() || d.theirs.wrong())
}

// waiting reports that we lack a value for a reason that the next scrapes end.
func (d *difference) waiting() bool {
	return d.ours.withheld(waitingForScrape, waitingForSecondSample, notReported)
}

// inTime reports that upstream is ahead by no more than the timing of scrapes explains.
func (d *difference) inTime() bool { return d.upstreamAhead <= headStart }

func rules() []rule { return slices.Concat(lastingRules(), passingRules()) }

// lastingRules explain what holds for as long as its cause does.
func lastingRules() []rule {
	return []rule{
		{
			"A Windows node's own CPU", "A tenth of the true value", "The true value, from the Summary",
			func(d *difference) bool {
				return d.isWindowsNode && !d.imageOnly && d.ours.present() && d.theirs.wrong()
			},
		},
		{
			"A Windows node, after a swap of only the image", "A tenth of the true CPU",
			"The node is withheld as `unreliable_counter`; its pods are served",
			func(d *difference) bool {
				return d.isWindowsNode && d.imageOnly && d.ours.withheld("unreliable_counter") && !d.theirs.present()
			},
		},
		{
			"A kubelet stops giving usable responses", "Drops its values at the next scrape",
			"Serves them for 45 s (three resolutions)",
			func(d *difference) bool {
				return world.EffectOf(d.fault) == world.Silent && d.sinceFault <= outlived+world.Lag &&
					d.ours.present() && d.theirs.absent()
			},
		},
		{
			"A kubelet's samples have stood still since the server started", "No value",
			"The Summary's own rate, with its true timestamp",
			func(d *difference) bool {
				return d.fault == simkubelet.Frozen && !d.imageOnly && d.ours.present() && d.theirs.absent()
			},
		},
		{
			"Samples have no timestamps", "May serve a wrong value, or an old one", "The true value",
			func(d *difference) bool {
				return d.under(simkubelet.NoTimestamps, simkubelet.AgeAsStart) && d.ours.present() && d.theirs.wrong()
			},
		},
		{
			"A container is listed twice", "May drop the pod, or serve a wrong value",
			"The live instance's latest sample",
			func(d *difference) bool {
				return !d.isNode && d.under(simkubelet.DuplicateInstances, simkubelet.ZeroTwin,
					simkubelet.SampledTwice) && d.onlyOursIsTrue()
			},
		},
		{
			"A container's start time jumps, without a restart",
			"Drops the pod, or serves far too much CPU", "The true value",
			func(d *difference) bool { return !d.isNode && d.under(simkubelet.StartJumps) && d.onlyOursIsTrue() },
		},
		{
			"One sample's CPU counter is far too low",
			"If a scrape meets that sample, drops the value, then serves far too much CPU",
			"The true value, or withheld as `waiting_for_second_sample` or `invalid_sample` for up to 45 s a container",
			func(d *difference) bool {
				// A pod is served whole, and its containers may dip one after the other.
				limit := outlived * testbed.ContainersPerPod
				return d.under(simkubelet.CounterDips) &&
					(d.onlyOursIsTrue() ||
						d.ours.withheld(waitingForSecondSample, "invalid_sample") && d.oursAbsent <= limit)
			},
		},
		{
			"A response is over 32 MiB", "Reads it whole",
			"Refuses it as `reply_too_large`, so that no node can use up the server's memory",
			func(d *difference) bool {
				return d.under(simkubelet.Oversize) && d.sinceFault <= noticed && d.ours.withheld("reply_too_large") ||
					d.fault == simkubelet.Oversize && d.ours.withheld("reply_too_large") ||
					d.previous == simkubelet.Oversize && d.sinceFault <= noticed+headStart && d.waiting()
			},
		},
		{
			"A pod's former node still reports it", "May drop the pod, or serve the former node's sample",
			"The value from the pod's own node",
			func(d *difference) bool { return d.hasStaleCopy && d.onlyOursIsTrue() },
		},
	}
}

// passingRules explain what ends within world.SettleTime of its cause.
func passingRules() []rule {
	return []rule{
		{
			"Containers begin to read zero CPU or zero memory", "Drops the pod at its next scrape",
			"Withholds it at its next scrape, with a [reason](../../docs/troubleshooting.md)",
			func(d *difference) bool {
				effect, reason := world.CostOf(d.fault)
				return !d.isNode && effect == world.CostsPods && d.sinceFault <= noticed &&
					(d.ours.withheld(reason) || d.ours.present() && d.theirs.absent())
			},
		},
		{
			"The first 75 s of the server", "Values after two scrapes",
			"From the Summary, mostly after one. Otherwise at most 30 s after upstream",
			func(d *difference) bool {
				return d.sinceStart <= world.SettleTime &&
					(d.ours.present() && d.theirs.absent() || d.waiting() && d.inTime())
			},
		},
		{
			"75 s after a container restarts, or a pod or node is replaced or rebooted",
			"May serve the predecessor's values, or the pod without that container",
			"Only the new instance's values, and the pod whole or not at all; at most 30 s after upstream",
			func(d *difference) bool {
				// Nothing but the next scrape tells of a node's reboot.
				isBehind := d.waiting() || d.isNode && d.ours.outdated()
				// If pods start between two requests, /metrics/resource seems the better source for a scrape or two.
				isOffSummary := d.isWindowsNode && d.ours.withheld("unreliable_counter") && d.oursAbsent <= outlived
				return d.sinceRestart <= world.SettleTime &&
					(d.ours.present() && !d.theirs.present() || isBehind && d.inTime() || isOffSummary)
			},
		},
		{
			"75 s after a load changes", "Follows at its own scrapes",
			"Follows at its own, at most 30 s after upstream",
			func(d *difference) bool {
				return d.sinceLoad <= world.SettleTime &&
					(d.ours.present() && !d.theirs.absent() || d.ours.outdated() && d.inTime())
			},
		},
		{
			"75 s after a kubelet recovers", "Values after two scrapes",
			"From the Summary, mostly after one. Otherwise at most 30 s after upstream",
			func(d *difference) bool {
				effect, reason := world.CostOf(d.previous)
				lost := effect == world.Silent || effect == world.Standstill || effect == world.CostsPods && !d.isNode
				behind := d.waiting() || reason != "" && d.ours.withheld(reason) && d.sinceFault <= noticed ||
					effect == world.Standstill && d.ours.withheld("stale_sample")
				return lost && d.sinceFault <= world.SettleTime && (d.onlyOursIsTrue() || behind && d.inTime())
			},
		},
	}
}
