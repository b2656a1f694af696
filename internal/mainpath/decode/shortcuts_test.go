package decode

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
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
		elements[i] = space()
		if brackets == "{}" {
			elements[i] += text() + ":" + space()
		}
		elements[i] += randomValue(random, depth-1) + pick("", "", space())
	}
	return brackets[:1] + strings.Join(elements, ",") + brackets[1:]
}

func TestASkippedValueEndsWhereTheLibrarySaysItDoes(t *testing.T) {
	for seed := range uint64(1000) {
		response := `{"x":` + randomValue(rand.New(rand.NewPCG(seed, 0)), 5) + ",\n" + `"pods":[` +
			podJSON("good", goodContainer) + "]}"
		for _, form := range []string{response, indented(t, response)} {
			report, err := readBothWays(t, (*Decoder).Summary, []byte(form), nodeA())
			if good, _ := find(report, podKey("good"), sample.HashOf("app")); err != nil || good.Counter != 7000 {
				t.Fatalf("seed %d: got %+v, %v, from\n%s", seed, good, err, form)
			}
		}
	}
}

func TestIndentedNestingIsLimitedToo(t *testing.T) {
	for depth, want := range map[int]error{maxDepth - 1: nil, maxDepth: ErrTooLarge} {
		response := indented(t, `{"pods":[],"x":`+strings.Repeat("[", depth)+"1"+strings.Repeat("]", depth)+"}")
		if _, err := readBothWays(t, (*Decoder).Summary, []byte(response), nodeA()); !errors.Is(err, want) {
			t.Errorf("at depth %d, got %v, want %v", depth, err, want)
		}
	}
}
