package sizing

import (
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/report"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// podID is 48 bits of the hash of a pod's UID. On a node with 1,000 pods, the chance of a collision is 2e-9.
type podID uint64

func idOf(pod *inventory.Pod) podID { return podID(pod.UID >> nameBits) }

// key identifies a record. Its high bits are the podID, and its low bits the index of the container's name in
// node.names.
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
	// countedUntil is the end of the time that the records have counted as observed.
	countedUntil sample.Instant
}

// advanceClock returns how many seconds to add to the observed time. An observation soon after the last one adds none,
// so that a retried scrape is not counted twice. A long pause adds only two resolutions, because nothing was observed
// in it.
func (n *node) advanceClock(now sample.Instant, resolution time.Duration) (seconds uint32) {
	elapsed := now.Sub(n.countedUntil).Truncate(time.Second)
	if elapsed < resolution/2 {
		return 0
	}
	n.countedUntil = n.countedUntil.Add(elapsed)
	return uint32(min(elapsed, 2*resolution).Seconds())
}

// span returns the range of a pod's records. If it has none, the range is empty and shows where to insert them.
func (n *node) span(pod podID) (first, end int) {
	first = sort.Search(len(n.records), func(i int) bool { return n.records[i].key.pod() >= pod })
	end = first
	for end < len(n.records) && n.records[end].key.pod() == pod {
		end++
	}
	return first, end
}

// observePod adds the values of a pod's containers to their records. It returns how many records the pod has.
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

// indexOf returns the index of a container's name, and adds the name if it is new.
func (n *node) indexOf(name inventory.Name) int {
	if !slices.Contains(n.names, name) {
		n.names = append(n.names, name)
	}
	return slices.Index(n.names, name)
}

// keepOnly drops the records of all other pods, and the names that are then unused.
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

// releaseSpareRoom frees the unused capacity that a slice gets when it grows.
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
