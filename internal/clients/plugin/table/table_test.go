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
	for name, c := range map[string]struct {
		style Style
		want  string
	}{
		"with enough room, only wide columns are left out": {style: Style{Width: 120}, want: `
                      CPU
NAME                  USED   LIM %LIM
a                     194m  200m  50%
checkout-6948567-x7f  194m  200m  95%
TOTAL                 388m 400m+    -  (lacks 1 of 3 pods)
`},
		"wide shows all columns at any width": {style: Style{Width: 10, Wide: true, NoHeaders: true}, want: `
a                     194m  200m  50%  60Mi
checkout-6948567-x7f  194m  200m  95%  60Mi
`},
		"a pipe gets whole names, for grep": {style: Style{Width: 26, NoHeaders: true}, want: `
a                     194m  50%
checkout-6948567-x7f  194m  95%
`},
		"a narrow screen gets shorter names": {style: Style{Width: 26, Screen: true}, want: `
                 CPU
NAME             USED %LIM
a                194m  50%
checkout~67-x7f  194m  95%
TOTAL            388m    -
  (lacks 1 of 3 pods)
`},
		"rows that are left out are counted": {style: Style{Width: 120, MaxRows: 1}, want: `
       CPU
NAME   USED   LIM %LIM
a      194m  200m  50%
... and 1 more
TOTAL  388m 400m+    -  (lacks 1 of 3 pods)
`},
	} {
		got := "\n" + textOf(t, sampleTable("a", "checkout-6948567-x7f"), c.style)
		if got != c.want {
			t.Errorf("%s: got%swant%s", name, got, c.want)
		}
	}
}

func TestBarsAndColourFitTheScreen(t *testing.T) {
	table := sampleTable("a", strings.Repeat("long-", 12))
	got := textOf(t, table, Style{Width: 120, Screen: true, Decorate: true})
	if !strings.Contains(got, " 50% ████····\n") || !strings.Contains(got, red+" 95%"+reset+red+" ███████▋") {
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
	for name, c := range map[string]struct {
		unit   Unit
		number float64
		want   string
	}{
		"no CPU":                         {unit: Millicores, number: 0, want: "0m"},
		"CPU is rounded up":              {unit: Millicores, number: 0.01, want: "1m"},
		"the most millicores":            {unit: Millicores, number: 9999, want: "9999m"},
		"more CPU is in cores":           {unit: Millicores, number: 12_340, want: "12.3"},
		"many cores have no decimal":     {unit: Millicores, number: 80_000_000, want: "80000"},
		"negative CPU":                   {unit: Millicores, number: -250, want: "-250m"},
		"no memory":                      {unit: Bytes, number: 0, want: "0Mi"},
		"under a mebibyte":               {unit: Bytes, number: 300 << 10, want: "300Ki"},
		"the most mebibytes":             {unit: Bytes, number: 9999 << 20, want: "9999Mi"},
		"gibibytes":                      {unit: Bytes, number: 64 << 30, want: "64.0Gi"},
		"tebibytes":                      {unit: Bytes, number: 312.5 * (1 << 40), want: "312Ti"},
		"negative memory":                {unit: Bytes, number: -(3 << 20), want: "-3Mi"},
		"a percentage is rounded down":   {unit: Percent, number: 99.9, want: "99%"},
		"a float's error costs no point": {unit: Percent, number: 28.999999999999996, want: "29%"},
		"a duration":                     {unit: Seconds, number: 90_000, want: "25h"},
	} {
		got := Column{Unit: c.unit}.format(Number(c.number))
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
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
		diff := cmp.Diff(fromJSON, fromYAML)
		if diff != "" || strings.Contains(asJSON.String(), row) != (len(names) > 0) {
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
		err := sampleTable(name).WriteCSV(&out, false)
		if err != nil || out.String() != want+",193.933,200,50,63815680\n" {
			t.Errorf("%q: got %q and %v, want %s", name, &out, err, want)
		}
		text := textOf(t, sampleTable(name), Style{Width: 120, NoHeaders: true})
		if !regexp.MustCompile(`^[ -~]+\n$`).MatchString(text) {
			t.Errorf("%q is printed as %q", name, text)
		}
	}
}

func TestSorting(t *testing.T) {
	for name, c := range map[string]struct {
		sortBy string
		want   []string
	}{
		"text is in alphabetical order":            {sortBy: "name", want: []string{"a", "b", "c"}},
		"the largest is first, a missing one last": {sortBy: "cpu-limit-percent", want: []string{"a", "c", "b"}},
		"a column is found by its key in JSON":     {sortBy: "cpuLimitPercent", want: []string{"a", "c", "b"}},
		"a column is found by group and header":    {sortBy: "CPU %LIM", want: []string{"a", "c", "b"}},
		"a column is found by a unique header":     {sortBy: "%lim", want: []string{"a", "c", "b"}},
		"equal rows keep their order":              {sortBy: "memory", want: []string{"b", "c", "a"}},
	} {
		// For cpu-limit-percent, b has no value, c has 95 and a has 140.
		table := sampleTable("b", "c", "a")
		table.Rows[0].Cells[3] = Cell{}
		column, err := Find(table.Columns, c.sortBy)
		table.Sort(column)
		var got []string
		for _, row := range table.Rows {
			got = append(got, row.Cells[0].text)
		}
		if err != nil || !cmp.Equal(got, c.want) {
			t.Errorf("%s: got %v and %v, want %v", name, got, err, c.want)
		}
	}
	_, err := Find(sampleTable().Columns, "used")
	if err == nil || !strings.Contains(err.Error(), "name, cpu, cpu-limit") {
		t.Errorf("for a header that two columns have, got %v", err)
	}
}
