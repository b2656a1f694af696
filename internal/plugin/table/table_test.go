package table

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

func sampleTable(names ...string) *Table {
	t := &Table{Columns: []Column{
		{Name: "name", Header: "NAME"},
		{Name: "cpu", Group: "CPU", Header: "USED", Unit: Millicores},
		{Name: "cpu-limit", Group: "CPU", Header: "LIM", Unit: Millicores, Show: Extra},
		{Name: "cpu-limit-percent", Group: "CPU", Header: "%LIM", Unit: Percent, Gauge: Gauge{Warn: 75, Alarm: 90}},
		{Name: "memory", Group: "MEMORY", Header: "USED", Unit: Bytes, Show: Wide},
	}}
	for i, name := range names {
		t.Rows = append(t.Rows,
			Row{Cells: []Cell{String(name), Number(193.932638), Number(200), Number(50 + 45*i), Number(62320 << 10)}})
	}
	t.Total = Row{Cells: []Cell{{}, Number(388), Number(400).Marked("+"), {}, {}}, Note: "lacks 1 of 3 pods"}
	return t
}

func textOf(t *testing.T, table *Table, style Style) string {
	t.Helper()
	var out strings.Builder
	if err := table.WriteText(&out, style); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestText(t *testing.T) {
	for _, c := range []struct {
		style Style
		want  string
	}{
		{Style{Width: 120}, `
                      CPU
NAME                  USED   LIM %LIM
a                     194m  200m  50%
checkout-6948567-x7f  194m  200m  95%
TOTAL                 388m 400m+    -  (lacks 1 of 3 pods)
`},
		{Style{Width: 10, Wide: true, NoHeaders: true}, `
a                     194m  200m  50%  60Mi
checkout-6948567-x7f  194m  200m  95%  60Mi
`},
		// A pipe gets whole names, for grep.
		{Style{Width: 26, NoHeaders: true}, `
a                     194m  50%
checkout-6948567-x7f  194m  95%
`},
		{Style{Width: 26, Screen: true}, `
                 CPU
NAME             USED %LIM
a                194m  50%
checkout~67-x7f  194m  95%
TOTAL            388m    -
  (lacks 1 of 3 pods)
`},
		{Style{Width: 120, MaxRows: 1}, `
       CPU
NAME   USED   LIM %LIM
a      194m  200m  50%
... and 1 more
TOTAL  388m 400m+    -  (lacks 1 of 3 pods)
`},
	} {
		if got := "\n" + textOf(t, sampleTable("a", "checkout-6948567-x7f"), c.style); got != c.want {
			t.Errorf("with %+v, got%swant%s", c.style, got, c.want)
		}
	}
}

func TestBarsAndColourFitTheScreen(t *testing.T) {
	table := sampleTable("a", strings.Repeat("long-", 12))
	if got := textOf(t, table,
		Style{Width: 120, Screen: true, Decorate: true}); !strings.Contains(got, " 50% ████····\n") ||
		!strings.Contains(got, red+" 95%"+reset+red+" ███████▋") {
		t.Errorf("got\n%s", got)
	}
	for width := 30; width < 120; width++ {
		text := textOf(t, table, Style{Width: width, Screen: true, Decorate: true})
		for line := range strings.SplitSeq(regexp.MustCompile("\x1b.*?m").ReplaceAllString(text, ""), "\n") {
			if utf8.RuneCountInString(line) > width {
				t.Fatalf("in %d columns, got\n%s", width, text)
			}
		}
	}
}

func TestBarsGoBeforeColumns(t *testing.T) {
	// The columns take 37, and a bar at least 4 more.
	got := textOf(t, sampleTable("a", "checkout-6948567-x7f"), Style{Width: 38, Screen: true, Decorate: true})
	if !strings.Contains(got, " LIM ") || strings.Contains(got, "█") {
		t.Errorf("got\n%s", got)
	}
}

func TestUnits(t *testing.T) {
	for _, c := range []struct {
		unit   Unit
		number float64
		want   string
	}{
		{Millicores, 0, "0m"}, {Millicores, 0.01, "1m"}, {Millicores, 9999, "9999m"}, {Millicores, 12_340, "12.3"},
		{Millicores, 80_000_000, "80000"}, {Bytes, 0, "0Mi"}, {Bytes, 300 << 10, "300Ki"},
		{Bytes, 9999 << 20, "9999Mi"},
		{Bytes, 64 << 30, "64.0Gi"}, {Bytes, 312.5 * (1 << 40), "312Ti"},
		{Percent, 28.999999999999996, "29%"}, {Percent, 99.9, "99%"},
		{Millicores, -250, "-250m"}, {Bytes, -(3 << 20), "-3Mi"}, {Seconds, 90_000, "25h"},
	} {
		if got := (Column{Unit: c.unit}).format(Number(c.number)); got != c.want {
			t.Errorf("%v: got %s, want %s", c.number, got, c.want)
		}
	}
}

func TestJSONAndYAMLHaveTheSamePlainNumbers(t *testing.T) {
	for _, names := range [][]string{{}, {"1.30", "no"}} {
		var asJSON, asYAML strings.Builder
		var fromJSON, fromYAML map[string]any
		table, at := sampleTable(names...), time.Unix(0, 0)
		for _, err := range []error{
			table.WriteJSON(&asJSON, at), table.WriteYAML(&asYAML, at),
			json.Unmarshal([]byte(asJSON.String()), &fromJSON), yaml.Unmarshal([]byte(asYAML.String()), &fromYAML),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		const row = `{"name": "1.30", "cpuMillicores": 193.933, "cpuLimitMillicores": 200, ` +
			`"cpuLimitPercent": 50, "memoryBytes": 63815680}`
		if diff := cmp.Diff(fromJSON, fromYAML); diff != "" ||
			strings.Contains(asJSON.String(), row) != (len(names) > 0) {
			t.Errorf("got %s, and YAML differs by %s", &asJSON, diff)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	for name, want := range map[string]string{
		"web-1": "web-1", "3scale": "3scale", "marketing": "marketing", "=1+1": "'=1+1",
		"@SUM(A1)": "'@SUM(A1)", "-2": "'-2",
		"1.30": "'1.30", "007": "'007", "1e5": "'1e5", "2026-01-02": "'2026-01-02", "TRUE": "'TRUE", "mar-1": "'mar-1",
		"a;=1": "a?=1", "a,b": `"a,b"`, "\x1b[2J\r\n\u202eb": "?[2J? ?b",
	} {
		var out strings.Builder
		if err := sampleTable(name).WriteCSV(&out, false); err != nil ||
			out.String() != want+",193.933,200,50,63815680\n" {
			t.Errorf("%q: got %q and %v, want %s", name, &out, err, want)
		}
		if text := textOf(t, sampleTable(name),
			Style{Width: 120, NoHeaders: true}); !regexp.MustCompile(`^[ -~]+\n$`).MatchString(text) {
			t.Errorf("%q is printed as %q", name, text)
		}
	}
}

func TestSorting(t *testing.T) {
	for by, want := range map[string]string{
		"name": "abc", "cpu-limit-percent": "acb", "cpuLimitPercent": "acb", "CPU %LIM": "acb",
		"%lim": "acb", "memory": "bca",
	} {
		table, got := sampleTable("b", "c", "a"), ""
		table.Rows[0].Cells[3] = Cell{}
		column, err := Find(table.Columns, by)
		table.Sort(column)
		for _, row := range table.Rows {
			got += row.Cells[0].text
		}
		if err != nil || got != want {
			t.Errorf("by %s: got %s and %v, want %s", by, got, err, want)
		}
	}
	if _, err := Find(sampleTable().Columns, "used"); err == nil ||
		!strings.Contains(err.Error(), "name, cpu, cpu-limit") {
		t.Errorf("got %v", err)
	}
}
