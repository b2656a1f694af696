package inventory

import (
	"time"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// DeletedPodLingers is how long a kubelet may go on reporting a deleted pod as if it ran.
const DeletedPodLingers = 10 * time.Minute

// deletedNames remembers the name of each deleted pod for at least DeletedPodLingers. It has two sets, and forgets the
// older one when it starts a new one. The caller holds the lock.
type deletedNames struct {
	recent, older map[sample.Hash]struct{}
	rotated       sample.Instant
}

func (d *deletedNames) add(pod sample.Hash, now sample.Instant) {
	if d.recent == nil || now.Sub(d.rotated) > DeletedPodLingers {
		d.recent, d.older, d.rotated = map[sample.Hash]struct{}{}, d.recent, now
	}
	d.recent[pod] = struct{}{}
}

func (d *deletedNames) has(pod sample.Hash) bool {
	_, recent := d.recent[pod]
	_, older := d.older[pod]
	return recent || older
}
