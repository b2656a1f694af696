package server

import (
	"context"
	"os"
	"runtime/debug"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// startGCPercent is GOGC during the first list of nodes and pods. The heap grows from zero then, so the usual low value
// would cause dozens of collections. At 100, the peak at 5,000 nodes passes the documented minimum memory limit.
const startGCPercent = 50

// collectLessUntilSynced raises GOGC until the inventory is complete, unless the user has set it.
func (s *Server) collectLessUntilSynced(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(startGCPercent)
	defer debug.SetGCPercent(usual)
	// The only error is that ctx has ended.
	_ = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true,
		func(context.Context) (bool, error) { return s.inventory.Synced(), nil })
}
