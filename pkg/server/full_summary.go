package server

import "github.com/metricsserver/metrics-server/internal/extras/fullsummary"

// needsFullSummary reports whether any extra that is on needs it.
func (o *Options) needsFullSummary() bool {
	return o.ephemeralStorage || o.customMetrics || o.externalMetrics
}

// addFullSummary adds the loop that reads the full Summary, if an extra needs that.
func (s *Server) addFullSummary(c *Config) error {
	if !c.scraper.HasExtras {
		return nil
	}
	reader := fullsummary.New(fullsummary.Config{
		Inventory:  s.inventory,
		Store:      s.store,
		Get:        s.scraper.GetFullSummary,
		Published:  s.api.NodeChanged,
		Resolution: c.scraper.Resolution,
		Storage:    c.api.EphemeralStorage,
		Custom:     c.api.CustomMetrics || c.api.ExternalMetrics,
	})
	s.untilExit = append(s.untilExit, reader.Run)
	return nil
}
