package inventory

import (
	"time"

	"github.com/metricsserver/metrics-server/internal/sample"
)

// DeletedPodLingers is how long a kubelet may go on reporting a deleted pod as if it ran.
const DeletedPodLingers = 10 * time.Minute

// departed remembers the names of deleted pods for at least DeletedPodLingers, and for
// under twice that while deletions go on. Its user locks it.
type departed struct {
	recent, older map[sample.Hash]struct{}
	rotated       sample.Instant
}

func (d *departed) add(pod sample.Hash, now sample.Instant) {
	if d.recent == nil || now.Sub(d.rotated) > DeletedPodLingers {
		d.recent, d.older, d.rotated = map[sample.Hash]struct{}{}, d.recent, now
	}
	d.recent[pod] = struct{}{}
}

func (d *departed) has(pod sample.Hash) bool {
	_, recent := d.recent[pod]
	_, older := d.older[pod]
	return recent || older
}
