package reason

import "strings"

// Printable makes text from outside fit for a header, a log or a message: printable
// ASCII on one line, cut to at most limit bytes and an ellipsis.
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
