package scraper

import "time"

const (
	// installedResolution is that of the manifests and the chart.
	installedResolution = 15 * time.Second
	// shortestSupported is the shortest resolution for real clusters. Shorter ones are for tests,
	// in which a fault should show at once.
	shortestSupported = 5 * time.Second
)

// GracePeriod is the unit of all waiting times that decide whether something has failed. For example, values expire
// after three grace periods without a response. It is the resolution, but no less than the installed one, since asking
// a kubelet more often does not make it faster.
func GracePeriod(resolution time.Duration) time.Duration {
	if resolution < shortestSupported {
		return resolution
	}
	return max(resolution, installedResolution)
}
