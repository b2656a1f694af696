package reason

import "strings"

// Printable makes text from outside safe to put in a header, a log or a message. The result is one line of printable
// ASCII. Text over limit bytes is cut, and ends with "...".
func Printable(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "..."
	}
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t':
			return ' '
		case r < ' ' || r > '~':
			return '?'
		}
		return r
	}, strings.TrimSpace(text))
}
