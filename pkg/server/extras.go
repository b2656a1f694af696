package server

import (
	"context"

	"github.com/metricsserver/metrics-server/internal/throttling"
)

// applyExtras configures the extras that the flags turn on.
func (o *Options) applyExtras(c *Config) {
	c.api.Resolution = o.resolution
	c.api.EphemeralStorage = o.ephemeralStorage
	c.api.CustomMetrics = o.customMetrics
	c.api.ExternalMetrics = o.externalMetrics
	c.api.Watch = o.watch
	c.inventory.Claims = c.api.HasVolumes()
	if o.throttling {
		c.api.Throttling = throttling.NewStore(o.patience())
	}
}

// addExtras adds the loops of the extras that are on.
func (s *Server) addExtras(c *Config) error {
	if store := c.api.Throttling; store != nil {
		poll := func(ctx context.Context) { store.Run(ctx, s.inventory, s.scraper.FetchBeside) }
		s.untilExit = append(s.untilExit, poll)
	}
	return nil
}
