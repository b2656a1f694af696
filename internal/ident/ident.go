// Package ident reduces names to fixed-size keys, so that samples hold no text
// from a kubelet and no pointers for the garbage collector to follow.
//
// Keys are only compared within one node, and the seed is secret and differs in
// every process. Two of a node's 1,000 pods collide with a chance under 1e-13.
package ident

import (
	"hash/maphash"
	"math/bits"
)

// Key stands for a name. Zero stands for no name.
type Key uint64

var seed = maphash.MakeSeed()

// Of returns the key of a name.
func Of(name string) Key {
	if name == "" {
		return 0
	}
	return Key(maphash.String(seed, name))
}

// OfBytes returns the same key as Of, without a copy.
func OfBytes(name []byte) Key {
	if len(name) == 0 {
		return 0
	}
	return Key(maphash.Bytes(seed, name))
}

// Namespaced returns the key of an object in a namespace, or zero if either
// part is missing.
func Namespaced(namespace, name Key) Key {
	if namespace == 0 || name == 0 {
		return 0
	}
	return Key(bits.RotateLeft64(uint64(namespace), 1)) ^ name
}
