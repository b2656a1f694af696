package scraper

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/reason"
)

const (
	month = 30 * 24 * time.Hour
	// costlyTraffic is the bytes a month between zones that are worth a warning.
	costlyTraffic = 100e9
)

// locality is where a node is, seen from the server.
type locality uint8

const (
	unknownZone locality = iota
	sameZone
	otherZone
	localities
)

func (l locality) String() string { return [...]string{"unknown", "same", "other"}[l] }

// ownZone is empty if the server's node is unknown, or has no zone.
func (s *Scraper) ownZone() string {
	if node := s.config.Inventory.Node(s.config.NodeName); node != nil {
		return node.Zone
	}
	return ""
}

func (s *Scraper) localityOf(node *inventory.Node) locality {
	switch own := s.ownZone(); {
	case own == "" || node.Zone == "":
		return unknownZone
	case own == node.Zone:
		return sameZone
	}
	return otherZone
}

// maySaveTraffic reports whether SourceZonal reads /metrics/resource once the node has values.
// Only the Summary has a Windows node's true CPU, and the extras.
func (f *fetch) maySaveTraffic(b *fallback) bool {
	return f.config.Source == SourceZonal && f.locality == otherZone &&
		!f.job.node.Machine.Windows && !f.wantsExtras() && !f.job.start.Before(b.acrossZones.retry)
}

// prepareForResource follows the Summary that gave a node's first values. The same
// samples with exact times keep the first window across the change from being a second off.
func (f *fetch) prepareForResource() {
	resource, err := f.resource()
	if err != nil || f.coverageOf(resource) != everything {
		f.release(resource)
		f.target.fallback.acrossZones.postpone(f.job.start, pauseAfter(err))
		return
	}
	f.record(resource)
	f.savesTraffic = true
}

// acrossZones pays for the Summary where /metrics/resource would cost a value.
func (f *fetch) acrossZones(b *fallback) (*response, error) {
	resource, err := f.resource()
	if err == nil && f.coverageOf(resource) == everything || err != nil && !isEndpointFault(err) {
		f.savesTraffic = true
		return resource, err
	}
	b.acrossZones.postpone(f.job.start, pauseAfter(err))
	if reasonOf(err) == reason.KubeletTimeout {
		return nil, err
	}
	summary, summaryErr := f.summary(f.deadline)
	if summaryErr != nil {
		return resource, err
	}
	f.release(resource)
	return summary, nil
}

// traffic is the bytes of each node's last scrape, added up.
type traffic struct {
	byZone map[string]int64
	// avoidable counts only Summaries, and none from the server's zone.
	avoidable int64
}

func (s *Scraper) lastTraffic(ownZone string) traffic {
	s.mu.Lock()
	defer s.mu.Unlock()
	sum := traffic{byZone: map[string]int64{}}
	for _, t := range s.targets {
		if zone := t.node.Zone; zone != "" {
			sum.byZone[zone] += t.last.bytes
			if zone != ownZone && t.last.source == SourceSummary {
				sum.avoidable += t.last.bytes
			}
		}
	}
	return sum
}

// crossing returns the bytes from other zones. For a server that does not know its own
// zone, it returns the least that any zone would give.
func (t traffic) crossing(ownZone string) (bytes int64) {
	for _, inZone := range t.byZone {
		bytes += inZone
	}
	if ownZone == "" && len(t.byZone) > 0 {
		return bytes - slices.Max(slices.Collect(maps.Values(t.byZone)))
	}
	return bytes - t.byZone[ownZone]
}

// trafficWarning is empty unless much crosses zones, and another source would save most of it.
func (s *Scraper) trafficWarning() string {
	zone := s.ownZone()
	last := s.lastTraffic(zone)
	crossing := last.crossing(zone)
	monthly := float64(crossing) * float64(month) / float64(s.config.Resolution)
	if monthly <= costlyTraffic || 2*last.avoidable < crossing {
		return ""
	}
	advice := "--kubelet-source=zonal saves most of that"
	switch {
	case s.config.EphemeralStorage || s.config.CustomMetrics:
		advice += ", once ephemeral storage and custom and external metrics are off"
	case zone == "":
		advice += ", if --node-name names a node with a zone"
	case s.config.Source == SourceZonal:
		advice += ", but not for Windows nodes, nor where /metrics/resource fails"
	}
	return fmt.Sprintf("About %.0f GB a month will cross zones from kubelets to this replica, which clouds charge for; %s", monthly/1e9, advice)
}

// warnOfTraffic returns after one warning, or when ctx ends.
func (s *Scraper) warnOfTraffic(ctx context.Context) {
	// The first rounds say nothing of the rest: under SourceZonal they are Summaries. So is the
	// first after an outage, which is why the traffic must last.
	const lastingRounds = 3
	for rounds, ticks := 0, time.Tick(s.config.Resolution); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if warning := s.trafficWarning(); warning == "" {
			rounds = 0
		} else if rounds++; rounds == lastingRounds {
			klog.Warning(warning)
			return
		}
	}
}
