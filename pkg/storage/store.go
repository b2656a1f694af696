package storage

import (
	"sync"
	"time"
	"unique"
)

// Store maps node names to their values. It is safe for concurrent use.
type Store struct {
	keepFor time.Duration

	mu sync.RWMutex
	// nodes is keyed by handle, which pods hold too: a lookup then reads no text.
	nodes map[unique.Handle[string]]*Node
}

// New returns an empty store. Values outlive their last successful scrape by three times the
// grace period, which must be no less than the time between two scrapes.
func New(gracePeriod time.Duration) *Store {
	return &Store{keepFor: 3 * gracePeriod, nodes: map[unique.Handle[string]]*Node{}}
}

// Add returns a new, empty Node, which replaces any of that name.
func (s *Store) Add(name string) *Node {
	node := &Node{history: newResponseHistory(s.keepFor)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nodes[unique.Make(name)] = node
	return node
}

// Remove forgets a node. Later writes to its Node reach no reader.
func (s *Store) Remove(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.nodes, unique.Make(name))
}

// NodeByHandle returns the named node, or nil, which reads as not yet scraped.
func (s *Store) NodeByHandle(name unique.Handle[string]) *Node {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.nodes[name]
}
