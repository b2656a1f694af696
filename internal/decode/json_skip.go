package decode

import (
	"bytes"
	"fmt"
)

// nesting follows the brackets of one kind through a value that is skipped. In
// valid JSON those of the other kind cannot change where it ends.
type nesting struct {
	opening, closing byte
	level, limit     int
}

// step counts a bracket, and reports whether the skip goes on.
func (n *nesting) step(bracket byte) bool {
	if bracket == n.opening {
		n.level++
	} else {
		n.level--
	}
	return 0 < n.level && n.level <= n.limit
}

// skipNested passes over the object or array that starts at the current byte.
func (s *scanner) skipNested() {
	s.pos++
	s.skipInside(s.data[s.pos-1])
}

// leave passes over the members that follow a value, and their object's end.
func (s *scanner) leave() {
	s.depth--
	s.skipInside('{')
}

func (s *scanner) skipInside(opening byte) {
	const openingToClosing = '}' - '{'
	n := nesting{opening: opening, closing: opening + openingToClosing, level: 1, limit: maxDepth - s.depth}
	for more := true; more; {
		more = s.skipIndented(&n) && s.skipAny(&n)
	}
	if n.level > n.limit {
		s.fail(fmt.Errorf("%w: nested more than %d deep", ErrTooLarge, maxDepth))
	}
}

// skipIndented leaps from bracket to bracket for as long as each ends its line, as
// a kubelet's do. No string holds a line break, so such a bracket is in none. Over
// half of a Summary is skipped this way. It reports whether the skip goes on.
func (s *scanner) skipIndented(n *nesting) bool {
	for rest := s.data[s.pos:]; ; {
		closing := bytes.IndexByte(rest, n.closing)
		if closing < 0 || !endsLine(rest[closing+1:]) {
			return true
		}
		level := n.level
		for before := rest[:closing]; ; level++ {
			opening := bytes.IndexByte(before, n.opening)
			if opening < 0 {
				break
			}
			if before = before[opening+1:]; !endsLine(before) || level == n.limit {
				return true
			}
		}
		s.pos, rest, n.level = s.pos+closing+1, rest[closing+1:], level-1
		if n.level == 0 {
			return false
		}
	}
}

func endsLine(after []byte) bool {
	return len(after) > 1 && (after[0] == '\n' || after[0] == ',' && after[1] == '\n')
}

// skipAny goes through any JSON, until the skip ends or a closing bracket ends a
// line. It reports whether the skip goes on.
func (s *scanner) skipAny(n *nesting) bool {
	var text quoting
	for s.pos < len(s.data) || s.fill() {
		if s.pos += text.pass(s.data[s.pos:], n); s.pos == len(s.data) {
			continue
		}
		for more := true; more && len(s.data)-s.pos < len("},\n"); {
			more = s.fill()
		}
		bracket, atLineEnd := s.data[s.pos], endsLine(s.data[s.pos+1:])
		s.pos, text.escaped = s.pos+1, false
		// A string that lacks its end must read as in skipIndented.
		if text.inString && !atLineEnd {
			continue
		}
		if more := n.step(bracket); !more || atLineEnd && bracket == n.closing {
			return more
		}
	}
	s.failSyntax("a closing bracket")
	return false
}

// quoting follows where strings begin and end. A line break ends any.
type quoting struct{ inString, escaped bool }

// pass returns how many bytes of data come before the next of n's brackets.
func (q *quoting) pass(data []byte, n *nesting) int {
	for i, c := range data {
		switch {
		case c == n.opening, c == n.closing:
			return i
		case c == '\n':
			*q = quoting{}
		case q.escaped:
			q.escaped = false
		case c == '"':
			q.inString = !q.inString
		case c == '\\':
			q.escaped = q.inString
		}
	}
	return len(data)
}
