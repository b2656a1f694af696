package decode

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/metricsserver/metrics-server/internal/ident"
	"github.com/metricsserver/metrics-server/internal/sample"
)

func indented(t testing.TB, compact string) string {
	t.Helper()
	var out bytes.Buffer
	if err := json.Indent(&out, []byte(compact), "", " "); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// randomValue has strings that look like its structure, and line breaks anywhere.
func randomValue(random *rand.Rand, depth int) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	text := func() string {
		return `"` + pick("", "{", "}", "[", "],", `\"`, `\\`, `}\n`) + pick("", "{", "]", "},", `\"`, `\\`) + `"`
	}
	space := func() string { return pick("", "\n", "\n  ", " ", "\r\n") }
	if depth == 0 || random.IntN(4) == 0 {
		return pick("1", "null", text())
	}
	brackets := pick("{}", "[]")
	elements := make([]string, random.IntN(4))
	for i := range elements {
		if elements[i] = space(); brackets == "{}" {
			elements[i] += text() + ":" + space()
		}
		elements[i] += randomValue(random, depth-1) + pick("", "", space())
	}
	return brackets[:1] + strings.Join(elements, ",") + brackets[1:]
}

func TestASkippedValueEndsWhereTheLibrarySaysItDoes(t *testing.T) {
	for seed := range uint64(1000) {
		reply := `{"x":` + randomValue(rand.New(rand.NewPCG(seed, 0)), 5) + ",\n" + `"pods":[` + podJSON("good", goodContainer) + "]}"
		for _, form := range []string{reply, indented(t, reply)} {
			report, err := readBothWays(t, (*Decoder).Summary, []byte(form), nodeA())
			if good, _ := find(report, podKey("good"), ident.Of("app")); err != nil || good.Counter != 7000 {
				t.Fatalf("seed %d: got %+v, %v, from\n%s", seed, good, err, form)
			}
		}
	}
}

func TestIndentedNestingIsLimitedToo(t *testing.T) {
	for depth, want := range map[int]error{maxDepth - 1: nil, maxDepth: ErrTooLarge} {
		reply := indented(t, `{"pods":[],"x":`+strings.Repeat("[", depth)+"1"+strings.Repeat("]", depth)+"}")
		if _, err := readBothWays(t, (*Decoder).Summary, []byte(reply), nodeA()); !errors.Is(err, want) {
			t.Errorf("at depth %d, got %v, want %v", depth, err, want)
		}
	}
}

func TestTimesAreThoseOfTheLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var last day
	for range 5000 {
		text := fmt.Appendf(nil, "%sT%02d:%02d:%s%s", pick("2026-12-31", "2026-12-31", "2028-02-29", "2026-02-29", "1970-01-01", "0001-01-01", "9999-12-31", ""),
			random.IntN(25), random.IntN(61), pick("00", "59", "60", "5x", "7"), pick("Z", "Z", "Z", ".25Z", "+02:00", ""))
		var want time.Time
		valid := want.UnmarshalText(text) == nil
		if got, ok := last.parse(text); ok != valid || valid && got != sample.TimeOf(want) {
			t.Fatalf("%s: got %d, %t; want %s, %t", text, got, ok, want, valid)
		}
	}
}
