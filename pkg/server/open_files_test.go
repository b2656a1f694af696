package server

import (
	"strings"
	"testing"
)

func TestTooFewOpenFilesAreNamed(t *testing.T) {
	for _, c := range []struct {
		nodes int
		on    extraRequests
		want  string
	}{
		{nodes: 924},
		{nodes: 925, want: "may open 1024 files, and 925 nodes need 1025"},
		{nodes: 700, on: extraRequests{throttling: true}},
		{nodes: 800, on: extraRequests{throttling: true}, want: "800 nodes need 1100"},
		{nodes: 750, on: extraRequests{fullSummary: true}, want: "750 nodes need 1100"},
	} {
		if got := tooFewFiles(1024, c.nodes, c.on); !strings.Contains(got, c.want) ||
			(got == "") != (c.want == "") {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
