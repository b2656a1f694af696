package server

import (
	"context"
	"os"
	"runtime/debug"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// startGCPercent is GOGC while nodes and pods are first listed. The heap grows from nothing then, so the usual low
// value would collect it dozens of times. It is still far smaller than it will be with all values.
const startGCPercent = 100

// collectLessUntilSynced raises GOGC until the inventory is complete, unless the user has set it.
func (s *Server) collectLessUntilSynced(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(startGCPercent)
	defer debug.SetGCPercent(usual)
	// The poll ends with ctx or with what it waits for.
	_ = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true,
		func(context.Context) (bool, error) { return s.inventory.Synced(), nil })
}
