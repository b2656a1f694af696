package sample

import "github.com/metricsserver/metrics-server/internal/ident"

// Figure names something that the full Summary gives beyond CPU and memory.
type Figure uint8

// Each Stalled figure directly follows its Waiting figure.
const (
	NetworkReceived Figure = iota + 1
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
	KubeletContainer
	RuntimeContainer
	PodsContainer
)

// Own returns the Item for this figure of a pod or node itself.
func (f Figure) Own() ident.Key { return ident.Key(f) }

// Of returns the Item for this figure of one of a pod's containers or claims.
func (f Figure) Of(name ident.Key) ident.Key { return name + ident.Key(f) }

// IsPressure reports whether item is one of the pressure figures.
func IsPressure(item ident.Key) bool { return CPUWaiting.Own() <= item && item <= IOStalled.Own() }
