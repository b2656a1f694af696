// Package storage keeps a two-point window for every node and container, and the
// rate derived from it, as plain numbers.
//
// A [Store] holds one [Node] for each kubelet that is scraped. The scraper gives
// it each reply or failure; rates are derived then, so that a read only copies a
// [Value] out. Nodes share nothing: a reply can only change its own node.
//
// series.go has the one rule that moves a window; rate.go what makes a sample or
// a rate believable; duplicates.go what to do when a reply names something twice.
//
// Ages are measured on our clock and windows on the kubelet's. A moment on one is
// never compared with a moment on the other.
package storage
