package kubelet

import (
	"testing"
	"time"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

func TestAJumpOfTheKubeletsClockIsNoticed(t *testing.T) {
	var watch Clock
	for i, step := range []struct {
		skew     time.Duration
		wantJump bool
	}{
		{skew: time.Hour},
		{skew: time.Hour},
		{skew: time.Hour - 20*time.Second, wantJump: true},
		{skew: time.Hour - 20*time.Second},
		{skew: time.Hour, wantJump: true},
	} {
		theirs, now := time.Now().Add(step.skew), sample.Now()
		_, received, jumped := watch.Observe(Response{Date: theirs.Truncate(time.Second), Sent: now, Received: now})
		if off := received.Sub(sample.TimeOf(theirs)).Abs(); jumped != step.wantJump || off > 2*time.Second {
			t.Errorf("step %d: %s off, and jumped should be %t", i, off, step.wantJump)
		}
	}
}
