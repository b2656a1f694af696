package reason

import "testing"

func TestPrintable(t *testing.T) {
	for text, want := range map[string]string{
		"plain": "plain", "a\r\nb\x1b\xff\n": "a? b??", "0123456789é": "0123456789...",
	} {
		if got := Printable(text, 10); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
