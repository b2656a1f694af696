package scraper

import "time"

const (
	// installedResolution is that of the manifests and the chart.
	installedResolution = 15 * time.Second
	// shortestSupported is the shortest resolution for real clusters. Shorter ones are for tests,
	// in which a fault should show at once.
	shortestSupported = 5 * time.Second
)

// GracePeriod is how long a fault must last before it counts. A scrape's timeout, the expiry of values, a replica's
// readiness and Events are all measured in it. It is the resolution, but no less than the installed one, since asking
// a kubelet more often does not make it faster.
func GracePeriod(resolution time.Duration) time.Duration {
	if resolution < shortestSupported {
		return resolution
	}
	return max(resolution, installedResolution)
}
