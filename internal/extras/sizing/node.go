package sizing

import (
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/report"
	"github.com/metricsserver/metrics-server/internal/sample"
	"github.com/metricsserver/metrics-server/internal/usage"
)

// podID is 48 bits of the hash of a pod's UID. Two of a node's 1,000 pods share one with a chance of 2e-9.
type podID uint64

func idOf(pod *inventory.Pod) podID { return podID(pod.UID >> nameBits) }

// key has a podID, and in its low bits the index of the container's name in node.names.
type key uint64

const nameBits = 16

func keyOf(pod podID, nameIndex int) key { return key(pod)<<nameBits | key(nameIndex) }

func (k key) pod() podID     { return podID(k >> nameBits) }
func (k key) nameIndex() int { return int(k % (1 << nameBits)) }

// node has the records of one node's pods.
type node struct {
	mu sync.Mutex
	// records is sorted by pod.
	records []record
	names   []inventory.Name
	// countedUntil is when the time that the records have counted ends.
	countedUntil sample.Instant
}

// advanceClock returns how many seconds an observation stands for. A scrape that is repeated early stands for none, so
// that it weighs no more than others. A long pause was not observed, and counts as two scrapes.
func (n *node) advanceClock(now sample.Instant, resolution time.Duration) (seconds uint32) {
	elapsed := now.Sub(n.countedUntil).Truncate(time.Second)
	if elapsed < resolution/2 {
		return 0
	}
	n.countedUntil = n.countedUntil.Add(elapsed)
	return uint32(min(elapsed, 2*resolution).Seconds())
}

// span returns where a pod's records are, or would be.
func (n *node) span(pod podID) (first, end int) {
	first = sort.Search(len(n.records), func(i int) bool { return n.records[i].key.pod() >= pod })
	end = first
	for end < len(n.records) && n.records[end].key.pod() == pod {
		end++
	}
	return first, end
}

// observePod returns how many records the pod then has.
func (n *node) observePod(pod podID, served []usage.Usage, seconds uint32) int {
	first, end := n.span(pod)
	for _, u := range served {
		at := first
		for at < end && n.names[n.records[at].key.nameIndex()] != u.Name {
			at++
		}
		if at < end {
			n.records[at].add(u, seconds)
			continue
		}
		n.records = slices.Insert(n.records, at, newRecord(keyOf(pod, n.indexOf(u.Name)), u))
		end++
	}
	return end - first
}

// indexOf adds the name if it is new.
func (n *node) indexOf(name inventory.Name) int {
	if !slices.Contains(n.names, name) {
		n.names = append(n.names, name)
	}
	return slices.Index(n.names, name)
}

// keepOnly drops the records of all other pods, and the names that only those had.
func (n *node) keepOnly(pods []podID) {
	slices.Sort(pods)
	n.records = slices.DeleteFunc(n.records, func(r record) bool {
		_, found := slices.BinarySearch(pods, r.key.pod())
		return !found
	})
	oldNames := n.names
	n.names = nil
	for i := range n.records {
		r := &n.records[i]
		r.key = keyOf(r.key.pod(), n.indexOf(oldNames[r.key.nameIndex()]))
	}
}

// releaseSpareRoom undoes the doubling by which a slice grows.
func (n *node) releaseSpareRoom() {
	if cap(n.records) > len(n.records)+len(n.records)/7 {
		n.records = slices.Clone(n.records)
	}
}

func (n *node) describe(pod podID) []report.Value {
	n.mu.Lock()
	defer n.mu.Unlock()
	first, end := n.span(pod)
	var containers []report.Value
	for _, r := range n.records[first:end] {
		containers = append(containers, report.Value{Name: n.names[r.key.nameIndex()].Value(), Observed: r.describe()})
	}
	return containers
}
