package panics

import "testing"

func TestAPanicBecomesAnError(t *testing.T) {
	if err := Contain("resting", func() {}); err != nil {
		t.Errorf("with no panic: got %v", err)
	}
	if err := Contain("testing", func() { panic("a bug") }); err == nil || err.Error() != "panic while testing: a bug" {
		t.Errorf("got %v", err)
	}
}
