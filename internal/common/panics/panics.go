// Package panics keeps a bug in one scrape or one watch from ending the process.
package panics

import (
	"fmt"
	"runtime/debug"

	"k8s.io/klog/v2"
)

// Contain runs work. It logs a panic with its stack, and returns it as an error.
func Contain(task string, work func()) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic while %s: %v", task, cause)
			klog.ErrorS(err, "Contained a panic; this is a bug", "stack", string(debug.Stack()))
		}
	}()
	work()
	return nil
}
