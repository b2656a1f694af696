package readiness

import (
	"errors"
	"fmt"
	"time"
)

// maxWarmUp covers a kubelet's longest time between two samples.
const maxWarmUp = 35 * time.Second

var errNoValues = errors.New("no kubelet has given a value, and another replica is serving")

// Progress is how far the first scrapes have come.
type Progress struct {
	// Unsettled counts the nodes that have neither given values nor failed.
	Unsettled int
	// Warming counts the nodes where some value still needs a second sample.
	Warming int
	// AnyValues is whether any kubelet has given a value.
	AnyValues bool
}

// awaited says what a new replica still waits for. It must wait for always in every case. It waits for
// whileAnotherServes only if another replica is serving, because waiting then does no harm.
func awaited(p Progress, hasNodes bool, scraping time.Duration) (always, whileAnotherServes error) {
	early := scraping < maxWarmUp
	switch {
	case p.Unsettled > 0 && early:
		return fmt.Errorf("%d nodes have neither given values nor failed", p.Unsettled), nil
	case p.Warming > 0 && early:
		return nil, fmt.Errorf("%d nodes need a second sample, and another replica is serving", p.Warming)
	case !p.AnyValues && hasNodes:
		return nil, errNoValues
	}
	return nil, nil
}
