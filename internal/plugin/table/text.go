package table

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/metricsserver/metrics-server/internal/reason"
)

// Style says how text is printed.
type Style struct {
	// Width is what the text should fit. Wide shows all columns instead, however much room they take.
	Width int
	Wide  bool
	// Screen allows names to be cut and notes to be moved down, if nothing else makes the text fit.
	Screen bool
	// Decorate adds bars and colour.
	Decorate  bool
	NoHeaders bool
	// MaxRows, unless zero, leaves out the rows after it. The total still has them.
	MaxRows int
}

const (
	widestBar, narrowestBar    = 8, 3
	readableName, shortestName = 20, 10
	// epsilon keeps 29 of 100 from being rounded down to 28%.
	epsilon = 1e-9

	bold, dim, red, yellow, reset = "\x1b[1m", "\x1b[2m", "\x1b[31m", "\x1b[33m", "\x1b[0m"
)

// printable keeps text from outside from steering the terminal. The longest name in Kubernetes fits.
func printable(text string) string { return reason.Printable(text, 253) }

func (c Column) format(cell Cell) string {
	switch {
	case c.Unit == Text:
		return printable(cell.text)
	case !cell.known:
		return cell.text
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

// placed is a column that is shown.
type placed struct {
	Column
	index int
	// width does not count the bar.
	width int
}

// layout is how a table is fitted into a width.
type layout struct {
	Style
	columns []placed
	rows    []Row
	// bar is the width of each. allBars gives one to percentages without a Gauge too.
	bar     int
	allBars bool
}

func (t *Table) layOut(style Style) *layout {
	l := &layout{Style: style, rows: t.Rows}
	if style.MaxRows > 0 && len(t.Rows) > style.MaxRows {
		l.rows = t.Rows[:style.MaxRows]
	}
	l.rows = append(slices.Clip(l.rows), t.Total)
	for i, c := range t.Columns {
		if c.Show == Never || c.Show == Wide && !style.Wide {
			continue
		}
		width := len(c.Header)
		for _, row := range l.rows {
			width = max(width, len(c.format(row.Cells[i])))
		}
		l.columns = append(l.columns, placed{c, i, width})
	}
	l.columns[0].width = max(l.columns[0].width, len(totalLabel))
	if style.Decorate {
		l.bar = narrowestBar
	}
	if !style.Wide {
		l.fit()
	}
	if l.allBars = true; l.excess() > 0 {
		l.allBars = false
	}
	for l.bar > 0 && l.bar < widestBar {
		if l.bar++; l.excess()+l.noteRoom() > 0 {
			l.bar--
			break
		}
	}
	return l
}

// noteRoom is what the longest of the rows' notes takes beyond the columns.
func (l *layout) noteRoom() (room int) {
	last := l.columns[len(l.columns)-1]
	for _, row := range l.rows[:len(l.rows)-1] {
		switch needed := len(row.Note) + len("  ()"); {
		case row.Note == "":
		case last.Unit == Text && !row.Cells[last.index].known:
			room = max(room, needed-2-last.width)
		default:
			room = max(room, needed)
		}
	}
	return room
}

func (l *layout) fit() {
	for _, dispensable := range []Show{Extra, Secondary} {
		// On a screen, a note that does not fit gets a line of its own.
		if l.excess() > 0 || !l.Screen && l.excess()+l.noteRoom() > 0 {
			l.columns = slices.DeleteFunc(l.columns, func(c placed) bool { return c.Show == dispensable })
		}
	}
	if !l.Screen {
		return
	}
	// A name that can be recognized is worth more than the bars.
	if l.excess() > l.canShorten(readableName) {
		l.bar = 0
	}
	for range min(l.excess(), l.canShorten(shortestName)) {
		var widest *placed
		for i := range l.columns {
			if c := &l.columns[i]; c.Unit == Text && (widest == nil || c.width > widest.width) {
				widest = c
			}
		}
		widest.width--
	}
}

// canShorten returns the room that cutting all names to a length would make.
func (l *layout) canShorten(length int) (room int) {
	for _, c := range l.columns {
		if c.Unit == Text {
			room += max(0, c.width-length)
		}
	}
	return room
}

// gap is the room before a column. Those of a group stand closer together.
func (l *layout) gap(i int) int {
	switch {
	case i == 0:
		return 0
	case l.columns[i].Group != "" && l.columns[i].Group == l.columns[i-1].Group:
		return 1
	}
	return 2
}

// barRoom is the room that a column's bar takes.
func (l *layout) barRoom(c placed) int {
	if l.bar == 0 || c.Unit != Percent || c.Gauge == (Gauge{}) && !l.allBars {
		return 0
	}
	return 1 + l.bar
}

// excess is how much too wide the columns are.
func (l *layout) excess() int {
	width := 0
	for i, c := range l.columns {
		width += l.gap(i) + c.width + l.barRoom(c)
	}
	return width - l.Width
}

const totalLabel = "TOTAL"

// WriteText prints the table for people.
func (t *Table) WriteText(w io.Writer, style Style) error {
	l, out := t.layOut(style), bufio.NewWriter(w)
	if !style.NoHeaders {
		groups, headers := l.headings()
		_, _ = fmt.Fprintf(out, "%s\n%s\n", l.paint(bold, groups), l.paint(bold, headers))
	}
	last := len(l.rows) - 1
	for _, row := range l.rows[:last] {
		_, _ = fmt.Fprintln(out, l.line(row, false))
	}
	if hidden := len(t.Rows) - last; hidden > 0 {
		_, _ = fmt.Fprintln(out, l.paint(dim, fmt.Sprintf("... and %d more", hidden)))
	}
	if !style.NoHeaders {
		_, _ = fmt.Fprintln(out, l.line(t.Total, true))
	}
	return out.Flush()
}

func (l *layout) headings() (groups, headers string) {
	for i, c := range l.columns {
		headers += strings.Repeat(" ", l.gap(i))
		if c.Group != "" && l.gap(i) != 1 {
			groups += strings.Repeat(" ", max(0, len(headers)-len(groups))) + c.Group
		}
		headers += c.align(c.Header) + strings.Repeat(" ", l.barRoom(c))
	}
	return groups, strings.TrimRight(headers, " ")
}

// align cuts a name in the middle, since replicas differ at the end.
func (c placed) align(text string) string {
	if len(text) > c.width {
		tail := c.width / 2
		return text[:c.width-tail-1] + "~" + text[len(text)-tail:]
	}
	if c.Unit == Text {
		return text + strings.Repeat(" ", c.width-len(text))
	}
	return strings.Repeat(" ", c.width-len(text)) + text
}

func (l *layout) line(row Row, isTotal bool) string {
	// line is painted, and plain is the same without colour, to be measured.
	var line, plain strings.Builder
	add := func(colour, text string) {
		line.WriteString(l.paint(colour, text))
		plain.WriteString(text)
	}
	for i, c := range l.columns {
		cell := row.Cells[c.index]
		text, colour := c.format(cell), c.colour(cell)
		switch {
		case isTotal && i == 0:
			text, colour = totalLabel, bold
		case text != "":
		case c.Unit == Text && (isTotal || row.Note != "" && i == len(l.columns)-1):
		default:
			text = "-"
		}
		add("", strings.Repeat(" ", l.gap(i)))
		add(colour, c.align(text))
		if room := l.barRoom(c); room > 0 && cell.known {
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
		return cells + "\n  " + l.paint(yellow, note)
	}
	return cells + "  " + l.paint(yellow, note)
}

func (c Column) colour(cell Cell) string {
	switch {
	case c.Unit == Count && strings.Contains(cell.text, OOM):
		return red
	case c.Gauge == (Gauge{}) || !cell.known || cell.number < c.Gauge.Warn:
		return ""
	case cell.number < c.Gauge.Alarm:
		return yellow
	}
	return red
}

// OOM marks a count of restarts, which then turns red.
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
