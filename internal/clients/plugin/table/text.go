package table

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

// Style says how text is printed.
type Style struct {
	// Width is the width that the text should fit. With Wide, all columns are shown, even if they do not fit.
	Width int
	Wide  bool
	// Screen allows shorter names, and notes on their own lines, if the text does not fit otherwise.
	Screen bool
	// Decorate adds bars and colour.
	Decorate  bool
	NoHeaders bool
	// MaxRows, unless zero, leaves out the rows after it. The total still has them.
	MaxRows int
}

const (
	// epsilon keeps 29 of 100 from being rounded down to 28%.
	epsilon = 1e-9

	bold, dim, red, yellow, reset = "\x1b[1m", "\x1b[2m", "\x1b[31m", "\x1b[33m", "\x1b[0m"
)

// printable removes control characters, with which a name could control the terminal. No name in Kubernetes is longer
// than 253 characters.
func printable(text string) string { return reason.Printable(text, 253) }

func (c Column) format(cell Cell) string {
	switch {
	case c.Unit == Text:
		return printable(cell.text)
	case !cell.known, cell.isUrgent:
		return cell.text
	case cell.number < 0:
		return "-" + c.format(Number(-cell.number).Marked(cell.text))
	case c.Unit == Seconds:
		return duration.HumanDuration(time.Duration(cell.number)*time.Second) + cell.text
	case c.Unit == Millicores:
		return formatCPU(cell.number) + cell.text
	case c.Unit == Bytes:
		return formatBytes(cell.number) + cell.text
	case c.Unit == Percent:
		return strconv.FormatFloat(math.Floor(cell.number+epsilon), 'f', 0, 64) + "%" + cell.text
	}
	return strconv.FormatFloat(cell.number, 'f', 0, 64) + cell.text
}

// formatCPU rounds as kubectl top does, and changes to cores where millicores get long.
func formatCPU(millicores float64) string {
	if whole := math.Ceil(millicores - epsilon); whole < 10_000 {
		return strconv.FormatFloat(math.Abs(whole), 'f', 0, 64) + "m"
	}
	return threeDigits(millicores / 1000)
}

func formatBytes(bytes float64) string {
	switch {
	case bytes >= 10_000<<30:
		return threeDigits(bytes/(1<<40)) + "Ti"
	case bytes >= 10_000<<20:
		return threeDigits(bytes/(1<<30)) + "Gi"
	case 0 < bytes && bytes < 1<<20:
		return strconv.Itoa(int(bytes)>>10) + "Ki"
	}
	return strconv.Itoa(int(bytes/(1<<20))) + "Mi"
}

func threeDigits(number float64) string {
	if number < 99.95 {
		return strconv.FormatFloat(number, 'f', 1, 64)
	}
	return strconv.FormatFloat(number, 'f', 0, 64)
}

const totalLabel = "TOTAL"

// WriteText prints the table for people.
func (t *Table) WriteText(w io.Writer, style Style) error {
	l, out := t.layOut(style), bufio.NewWriter(w)
	if !style.NoHeaders {
		groups, headers := l.headings()
		if groups != "" {
			_, _ = fmt.Fprintln(out, l.paint(bold, groups))
		}
		_, _ = fmt.Fprintln(out, l.paint(bold, headers))
	}
	for _, row := range l.rows {
		_, _ = fmt.Fprintln(out, l.line(row, false))
	}
	if hidden := len(t.Rows) - len(l.rows); hidden > 0 {
		_, _ = fmt.Fprintln(out, l.paint(dim, fmt.Sprintf("... and %d more", hidden)))
	}
	if !style.NoHeaders && t.hasTotal() {
		_, _ = fmt.Fprintln(out, l.line(t.Total, true))
	}
	return out.Flush()
}

func (l *layout) headings() (groups, headers string) {
	for i, c := range l.columns {
		headers += strings.Repeat(" ", l.gap(i))
		if c.Group != "" && l.gap(i) != 1 {
			// If the group's name would run past the edge of the screen, it starts further left.
			start := len(headers)
			if l.Screen && !l.Wide {
				start = min(start, l.Width-len(c.Group))
			}
			groups += strings.Repeat(" ", max(0, start-len(groups))) + c.Group
		}
		headers += c.align(c.Header) + strings.Repeat(" ", l.barRoom(c))
	}
	return groups, strings.TrimRight(headers, " ")
}

// align pads text to the column's width, or shortens it in the middle. The end of a name stays, because the names of
// replicas differ only in their last five characters.
func (c placed) align(text string) string {
	if len(text) > c.width {
		tail := min(c.width/2, len("-x7f2k"))
		return text[:c.width-tail-1] + "~" + text[len(text)-tail:]
	}
	if c.Unit == Text {
		return text + strings.Repeat(" ", c.width-len(text))
	}
	return strings.Repeat(" ", c.width-len(text)) + text
}

func (l *layout) line(row Row, isTotal bool) string {
	// line has the colour codes. plain is the same text without them, and gives the width.
	var line, plain strings.Builder
	add := func(colour, text string) {
		line.WriteString(l.paint(colour, text))
		plain.WriteString(text)
	}
	for i, c := range l.columns {
		cell := row.Cells[c.index]
		text, colour := c.format(cell), c.colour(cell)
		// The total has no names, and a note can use the room of an empty last column.
		staysBlank := c.Unit == Text && (isTotal || row.Note != "" && i == len(l.columns)-1)
		switch {
		case isTotal && i == 0:
			text, colour = totalLabel, bold
		case text == "" && !staysBlank:
			text = "-"
		}
		add("", strings.Repeat(" ", l.gap(i)))
		add(colour, c.align(text))
		if room := l.barRoom(c); room > 0 && cell.known && !cell.isUrgent {
			add(colour, " "+bar(cell.number/100, l.bar))
		} else {
			add("", strings.Repeat(" ", room))
		}
	}
	cells := strings.TrimRight(line.String(), " ")
	if row.Note == "" {
		return cells
	}
	note := "(" + printable(row.Note) + ")"
	fits := utf8.RuneCountInString(strings.TrimRight(plain.String(), " "))+2+len(note) <= l.Width
	if !fits && !l.Wide && (l.Screen || isTotal) {
		return cells + "\n  " + l.paint(yellow, Wrap(note, l.Width-2, "\n  "))
	}
	return cells + "  " + l.paint(yellow, note)
}

// Wrap puts lineBreak between words, so that no line is longer than the width unless one word is.
func Wrap(text string, width int, lineBreak string) string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		last := len(lines) - 1
		if last >= 0 && len(lines[last])+1+len(word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return strings.Join(lines, lineBreak)
}

func (c Column) colour(cell Cell) string {
	switch {
	case c.Unit != Text && strings.Contains(cell.text, OOM):
		return red
	case c.Gauge == (Gauge{}) || !cell.known || cell.number < c.Gauge.Warn:
		return ""
	case cell.number < c.Gauge.Alarm:
		return yellow
	}
	return red
}

// OOM is the mark for an OOM kill. It makes the cell red.
const OOM = "(OOM)"

func (l *layout) paint(colour, text string) string {
	if !l.Decorate || colour == "" {
		return text
	}
	return colour + text + reset
}

// bar draws a share in eighths of a character.
func bar(share float64, width int) string {
	eighths := int(math.Round(min(max(share, 0), 1) * float64(8*width)))
	drawn := strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
	return drawn + strings.Repeat("·", width-(eighths+7)/8)
}
