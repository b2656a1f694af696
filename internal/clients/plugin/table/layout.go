package table

import (
	"cmp"
	"slices"
)

const (
	widestBar, narrowestBar = 8, 3
	// Most pod names fit in usableName characters. A name gets shorter than that only if no column is left to drop.
	usableName, shortestName = 32, 10
)

// placed is a column that the layout shows.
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
	// rows does not have the total.
	rows []Row
	// bar is the width of every bar, or zero for no bars. allBars also gives a bar to percentages without a Gauge.
	bar     int
	allBars bool
}

func (t *Table) layOut(style Style) *layout {
	l := &layout{Style: style, rows: t.Rows}
	if style.MaxRows > 0 && len(t.Rows) > style.MaxRows {
		l.rows = t.Rows[:style.MaxRows]
	}
	for i, c := range t.Columns {
		if c.Show == Never || c.Show == Wide && !style.Wide {
			continue
		}
		width := len(c.Header)
		for _, row := range l.rows {
			width = max(width, len(c.format(row.Cells[i])))
		}
		if t.hasTotal() {
			width = max(width, len(c.format(t.Total.Cells[i])))
		}
		l.columns = append(l.columns, placed{c, i, width})
	}
	l.columns[0].width = max(l.columns[0].width, len(totalLabel))
	isWhole := style.Wide || l.fit(t.sortedGroup)
	if style.Decorate && isWhole {
		l.addBars()
	}
	return l
}

// fit drops columns and shortens names until the table fits. It returns false if it had to drop the less important
// columns, in which case there is no room for bars.
func (l *layout) fit(sortedGroup string) (isWhole bool) {
	isWhole = true
	for _, dispensable := range []Show{Extra, Secondary} {
		// On a screen, a note that does not fit gets a line of its own.
		if l.excess() > 0 || !l.Screen && l.excess()+l.noteRoom() > 0 {
			l.columns = slices.DeleteFunc(l.columns, func(c placed) bool { return c.Show == dispensable })
			isWhole = false
		}
	}
	if !l.Screen {
		return isWhole
	}
	for _, c := range l.dropOrder(sortedGroup) {
		if l.excess() > l.canShorten(usableName) {
			l.columns = slices.DeleteFunc(l.columns, func(other placed) bool { return other.index == c.index })
		}
	}
	for range min(l.excess(), l.canShorten(shortestName)) {
		l.widestName().width--
	}
	return isWhole
}

// dropOrder returns the columns that may be dropped, the least important first. If two are equally important, the one
// in the group of the sort column stays longer.
func (l *layout) dropOrder(sortedGroup string) []placed {
	rank := func(c placed) int {
		if c.Group == sortedGroup {
			return 2 * int(c.Show)
		}
		return 2*int(c.Show) + 1
	}
	order := slices.DeleteFunc(slices.Clone(l.columns), func(c placed) bool { return c.Show == Always })
	slices.SortStableFunc(order, func(a, b placed) int { return cmp.Compare(rank(b), rank(a)) })
	return order
}

func (l *layout) widestName() (widest *placed) {
	for i := range l.columns {
		if c := &l.columns[i]; c.Unit == Text && (widest == nil || c.width > widest.width) {
			widest = c
		}
	}
	return widest
}

// addBars uses only the room that is left over.
func (l *layout) addBars() {
	l.bar, l.allBars = narrowestBar, true
	if l.excess() > 0 {
		l.allBars = false
	}
	if l.excess() > 0 {
		l.bar = 0
		return
	}
	for l.bar < widestBar {
		l.bar++
		if l.excess()+l.noteRoom() > 0 {
			l.bar--
			return
		}
	}
}

// noteRoom returns how much width the longest note needs after the columns.
func (l *layout) noteRoom() (room int) {
	last := l.columns[len(l.columns)-1]
	for _, row := range l.rows {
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

// canShorten returns how much width is gained if all names are shortened to a length.
func (l *layout) canShorten(length int) (room int) {
	for _, c := range l.columns {
		if c.Unit == Text {
			room += max(0, c.width-length)
		}
	}
	return room
}

// gap returns the number of spaces before a column. Columns of one group are closer together.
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

// excess returns by how much the table is too wide. It is negative if there is spare room.
func (l *layout) excess() int {
	width := 0
	for i, c := range l.columns {
		width += l.gap(i) + c.width + l.barRoom(c)
	}
	return width - l.Width
}
