package table

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/yaml"
)

// key is the column's name in camel case, ending in its unit: cpuRequestMillicores.
func (c Column) key() string {
	words := strings.Split(c.Name, "-")
	unit := map[Unit]string{Millicores: "millicores", Bytes: "bytes", Percent: "percent", Seconds: "seconds"}[c.Unit]
	if unit != "" && unit != words[len(words)-1] {
		words = append(words, unit)
	}
	for i := 1; i < len(words); i++ {
		words[i] = strings.ToUpper(words[i][:1]) + words[i][1:]
	}
	return strings.Join(words, "")
}

// literal formats a number or a flag, for both JSON and CSV. The cell must have a value.
func (c Column) literal(cell Cell) string {
	if c.Unit == Flag {
		return strconv.FormatBool(cell.number != 0)
	}
	// Percentages are rounded down, so that their whole part is the same as in the text.
	number := math.Round(cell.number*1000) / 1000
	if c.Unit == Percent {
		number = math.Floor(cell.number*100+epsilon) / 100
	}
	return strconv.FormatFloat(number, 'f', -1, 64)
}

// object returns a row as JSON, with its keys in the order of the columns.
func (t *Table) object(row Row, keys []string) []byte {
	if row.Cells == nil {
		return []byte("null")
	}
	object := []byte{'{'}
	for i, cell := range row.Cells {
		if i > 0 {
			object = append(object, ", "...)
		}
		object = fmt.Appendf(object, "%q: ", keys[i])
		switch {
		case !cell.known:
			object = append(object, "null"...)
		case t.Columns[i].Unit == Text:
			text, _ := json.Marshal(cell.text) //nolint:errchkjson // strings always encode
			object = append(object, text...)
		default:
			object = append(object, t.Columns[i].literal(cell)...)
		}
	}
	return append(object, '}')
}

func (t *Table) keys() []string {
	keys := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		keys[i] = c.key()
	}
	return keys
}

// WriteJSON writes one object, with a line for each row.
func (t *Table) WriteJSON(w io.Writer, at time.Time) error {
	out, keys := bufio.NewWriter(w), t.keys()
	_, _ = fmt.Fprintf(out, "{\n  \"time\": %q,\n  \"items\": [", at.UTC().Format(time.RFC3339))
	for i, row := range t.Rows {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		_, _ = fmt.Fprintf(out, "\n    %s", t.object(row, keys))
	}
	_, _ = fmt.Fprintf(out, "\n  ],\n  \"total\": %s\n}\n", t.object(t.Total, keys))
	return out.Flush()
}

// WriteYAML writes the same content as WriteJSON. It converts one row at a time, because the library needs about 100
// times the size of a document in memory.
func (t *Table) WriteYAML(w io.Writer, at time.Time) error {
	out, keys := bufio.NewWriter(w), t.keys()
	write := func(format string, row Row) error {
		converted, err := yaml.JSONToYAML(fmt.Appendf(nil, format, t.object(row, keys)))
		_, _ = out.Write(converted)
		return err
	}
	_, _ = fmt.Fprintf(out, "---\ntime: %q\nitems:", at.UTC().Format(time.RFC3339))
	if len(t.Rows) == 0 {
		_, _ = out.WriteString(" []")
	}
	_ = out.WriteByte('\n')
	for _, row := range t.Rows {
		if err := write("[%s]", row); err != nil {
			return err
		}
	}
	if err := write(`{"total": %s}`, t.Total); err != nil {
		return err
	}
	return out.Flush()
}

// WriteCSV writes the rows. It leaves out the total, which would double the sum of a column in a spreadsheet.
func (t *Table) WriteCSV(w io.Writer, headers bool) error {
	out := csv.NewWriter(w)
	if headers {
		_ = out.Write(t.keys())
	}
	record := make([]string, len(t.Columns))
	for _, row := range t.Rows {
		for i, cell := range row.Cells {
			switch {
			case !cell.known:
				record[i] = ""
			case t.Columns[i].Unit == Text:
				record[i] = spreadsheetText(cell.text)
			default:
				record[i] = t.Columns[i].literal(cell)
			}
		}
		_ = out.Write(record)
	}
	out.Flush()
	return out.Error()
}

// notText matches what a spreadsheet would take for a formula, a number, a date or a truth value.
var notText = regexp.MustCompile(`(?i)^\s*[=+\-@]|^(true|false|[0-9][0-9.e+\-]*|` +
	`([0-9]+-?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)-?[0-9]*)$`)

func spreadsheetText(text string) string {
	// Some spreadsheets split cells at a semicolon.
	if text = strings.ReplaceAll(printable(text), ";", "?"); notText.MatchString(text) {
		return "'" + text
	}
	return text
}
