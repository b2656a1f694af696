package decode

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
)

// nextBracket returns the index of the first bracket or backslash at or after
// pos, or the length of data. It may also stop at other rare bytes.
func nextBracket(data []byte, pos int) int {
	// With bit 5 set, all five lie at or above '{', and adding 5 sets their top bit.
	for ; pos+8 <= len(data); pos += 8 {
		word := binary.LittleEndian.Uint64(data[pos:])
		if found := ((word | 0x20*eightOnes) + 5*eightOnes) & (0x80 * eightOnes); found != 0 {
			return pos + bits.TrailingZeros64(found)/8
		}
	}
	for pos < len(data) && data[pos]|0x20 < '{' {
		pos++
	}
	return pos
}

// skipNested passes over the object or array that starts at the current byte. Over
// half of a Summary is skipped, so it goes from bracket to bracket, and learns
// from the number of quotes between them whether it is in a string.
func (s *scanner) skipNested() {
	inString, escaped := false, false
	for nesting := 0; s.pos < len(s.data) || s.fill(); {
		if escaped {
			s.pos, escaped = s.pos+1, false
			continue
		}
		end := nextBracket(s.data, s.pos)
		inString = inString != (bytes.Count(s.data[s.pos:end], []byte{'"'})%2 == 1)
		if s.pos = end; end == len(s.data) {
			continue
		}
		s.pos++
		switch c := s.data[end]; {
		case inString:
			escaped = c == '\\'
		case c == '{', c == '[':
			if nesting++; s.depth+nesting > maxDepth {
				s.fail(fmt.Errorf("%w: nested more than %d deep", ErrTooLarge, maxDepth))
				return
			}
		case c == '}', c == ']':
			if nesting--; nesting == 0 {
				return
			}
		}
	}
	s.failSyntax("a closing bracket")
}
