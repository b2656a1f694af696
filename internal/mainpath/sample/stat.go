package sample

import "cmp"

// Stat names something that the full Summary gives beyond CPU and memory.
type Stat uint8

// Each Stalled stat directly follows its Waiting stat.
const (
	NetworkReceived Stat = iota + 1
	NetworkSent
	CPUWaiting
	CPUStalled
	MemoryWaiting
	MemoryStalled
	IOWaiting
	IOStalled
	Processes
	EphemeralStorage
	VolumeUsed
	VolumeUsedShare
	VolumeInodesShare
	RootFilesystemShare
	ImageFilesystemShare
	RSS
	// These and VolumeUsed describe a pod's volume or a node's filesystem.
	VolumeCapacity
	VolumeAvailable
	VolumeInodes
	VolumeInodesUsed
)

// IsPressure reports whether s is pressure stall information (PSI).
func (s Stat) IsPressure() bool { return CPUWaiting <= s && s <= IOStalled }

// StatKey names one stat of a node, a pod, a container, or a pod's volume.
type StatKey struct {
	Of Key
	// Claim is the PersistentVolumeClaim of a volume, or the name of a node's filesystem.
	Claim Hash
	Stat  Stat
}

// Compare orders keys.
func (k StatKey) Compare(other StatKey) int {
	return cmp.Or(k.Of.Compare(other.Of), cmp.Compare(k.Claim, other.Claim), cmp.Compare(k.Stat, other.Stat))
}

// Gauge is a stat that needs no second reading.
type Gauge struct {
	Key   StatKey
	Time  Time
	Value float64
}

// Traffic is one reading of a network counter.
type Traffic struct {
	Key StatKey
	// Interfaces stands for the set that was summed. Sums over different sets
	// cannot be subtracted.
	Interfaces Hash
	// Time is zero if the kubelet gave none.
	Time  Time
	Bytes int64
}
