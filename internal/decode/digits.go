package decode

import (
	"encoding/binary"
	"math/bits"
)

// notDigits sets the top bit of the first byte of word that is no digit, and of
// none before it.
func notDigits(word uint64) uint64 {
	return ((word + (0x7f-'9')*eightOnes) | (word - '0'*eightOnes)) & (0x80 * eightOnes)
}

// leadingDigits counts the digits with which text begins, but for those in its
// last seven bytes.
func leadingDigits(text []byte) (count int) {
	for ; len(text) >= 8; text, count = text[8:], count+8 {
		if found := notDigits(binary.LittleEndian.Uint64(text)); found != 0 {
			return count + bits.TrailingZeros64(found)/8
		}
	}
	return count
}

// parseDigits reads a whole number of digits alone that fits an int64.
func parseDigits(text []byte) (int64, bool) {
	if len(text) == 0 || len(text) > 19 {
		return 0, false
	}
	var n uint64
	for _, c := range text {
		if c-'0' > 9 {
			return 0, false
		}
		n = n*10 + uint64(c-'0')
	}
	return int64(n), int64(n) >= 0
}
