package sample

import (
	"hash/maphash"
	"math/bits"
)

// Hash stands for a name, so that samples hold no text from a kubelet and no
// pointers for the garbage collector to follow. Zero stands for no name.
//
// Hashes are only compared within one node, and the seed is secret and differs in
// every process. Two of a node's 1,000 pods collide with a chance under 1e-13.
type Hash uint64

var seed = maphash.MakeSeed()

// HashOf returns the hash of a name.
func HashOf(name string) Hash {
	if name == "" {
		return 0
	}
	return Hash(maphash.String(seed, name))
}

// HashBytes returns the same as HashOf, without a copy.
func HashBytes(name []byte) Hash {
	if len(name) == 0 {
		return 0
	}
	return Hash(maphash.Bytes(seed, name))
}

// HashNamespaced returns the hash of an object in a namespace, or zero if either
// part is missing.
func HashNamespaced(namespace, name Hash) Hash {
	if namespace == 0 || name == 0 {
		return 0
	}
	return Hash(bits.RotateLeft64(uint64(namespace), 1)) ^ name
}
