// Package sizing remembers how much each container has used, so that the plugin can suggest its requests.
//
// A record is what is remembered of one container: a histogram of its CPU, its peak, and how long it has been observed.
// The histogram gives the 95th percentile. The peak is the highest working set. To observe a node is to add the values
// that the API now serves for its pods to their records.
//
// A record stays when its container restarts, and is dropped when its pod is deleted. Nothing is written to disk.
package sizing

import (
	"sync"
	"time"
	"unique"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/common/report"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// Store has the records of all nodes. It is safe for concurrent use.
type Store struct {
	join       *usage.Join
	resolution time.Duration

	mu    sync.Mutex
	nodes map[inventory.Name]*node
}

// NewStore returns an empty store. Each node should be observed about once per resolution.
func NewStore(join *usage.Join, resolution time.Duration) *Store {
	return &Store{join: join, resolution: resolution, nodes: map[inventory.Name]*node{}}
}

// Observe must be called after each scrape of a node, and after the node is removed.
func (s *Store) Observe(nodeName string, now sample.Instant) {
	name := unique.Make(nodeName)
	if s.join.Stored(name) == nil {
		s.forget(name)
		return
	}
	n := s.nodeOrNew(name, now)
	n.mu.Lock()
	defer n.mu.Unlock()

	seconds := n.advanceClock(now, s.resolution)
	var item usage.Item
	// The array avoids an allocation, unless the node has more than 256 pods.
	var room [256]podID
	pods, kept := room[:0], 0
	for pod := range s.join.Inventory.Pods(inventory.PodQuery{Node: nodeName}) {
		absence := s.join.FillPod(&item, pod, now)
		if absence.Reason != reason.None {
			item.Usages = item.Usages[:0]
		}
		id := idOf(pod)
		pods = append(pods, id)
		kept += n.observePod(id, item.Usages, seconds)
	}
	if kept < len(n.records) {
		// Some records belong to pods that are gone.
		n.keepOnly(pods)
	}
	n.releaseSpareRoom()
}

func (s *Store) forget(name inventory.Name) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.nodes, name)
}

func (s *Store) nodeOrNew(name inventory.Name, now sample.Instant) *node {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.nodes[name] == nil {
		s.nodes[name] = &node{countedUntil: now}
	}
	return s.nodes[name]
}

func (s *Store) nodeOrNil(name inventory.Name) *node {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nodes[name]
}

// Describe returns a pod's item in the report on sizing, if any of its containers has a record.
func (s *Store) Describe(item *usage.Item, absence usage.Absence) (report.Item, bool) {
	pod := s.join.Inventory.Pod(item.Position)
	if pod == nil {
		return report.Item{}, false
	}
	n := s.nodeOrNil(pod.Node)
	if n == nil {
		return report.Item{}, false
	}
	containers := n.describe(idOf(pod))
	if absence.Reason == reason.None {
		for _, c := range containers {
			c.Observed.MeanNanoCores = s.meanOf(pod, c.Name)
		}
	}
	return report.Item{Containers: containers}, len(containers) > 0
}

// shortestMean is how long a container must have run to get a mean. Start times are in whole seconds, so the error is
// then under 4%.
const shortestMean = 30 * time.Second

// meanOf returns a container's mean CPU since it started, or nil.
func (s *Store) meanOf(pod *inventory.Pod, container string) *int64 {
	values, key, why := s.join.ValuesOfPod(pod)
	if why != reason.None {
		return nil
	}
	for _, c := range pod.Running {
		// Use the start time in the pod's status. Some kubelets do not update the one in the Summary after a restart.
		if c.Name.Value() != container || c.Started == 0 {
			continue
		}
		v := values.Value(key.In(c.Key), sample.Now())
		age := v.Time.Sub(c.Started)
		if v.Reason == reason.None && v.Counter != sample.Absent && age >= shortestMean {
			return new(int64(float64(v.Counter) / age.Seconds()))
		}
	}
	return nil
}
