// Package must ends a test when something fails that should not.
package must

import (
	"context"
	"testing"
	"time"
)

// Patience is how long a condition may take. It allows for a busy machine, and for the HPA's own delays.
const Patience = 3 * time.Minute

// Succeed ends the test if there is an error.
func Succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Get returns a call's value. It panics if the call returned an error.
func Get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Eventually waits until the condition returns nil. After [Patience] it ends the test with the last error.
func Eventually(t testing.TB, condition func(context.Context) error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		err := condition(ctx)
		cancel()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}
