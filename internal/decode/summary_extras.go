package decode

import (
	"github.com/metricsserver/metrics-server/internal/ident"
	"github.com/metricsserver/metrics-server/internal/sample"
)

// This file reads what the Summary holds beyond CPU, memory and swap. Garbage in
// any of it costs that figure alone.

// nodeExtra reads the current member of the node, if it is wanted.
func (r *summaryReader) nodeExtra() bool {
	if (r.options.Storage || r.options.Custom) && string(r.key) == "fs" {
		root := r.filesystem()
		if r.options.Storage {
			r.addAmount(sample.EphemeralStorage.Own(), root.time, root.used)
		}
		if r.options.Custom {
			r.addFullness(sample.RootFilesystemShare, root)
		}
		return true
	}
	if !r.options.Custom {
		return false
	}
	switch string(r.key) {
	case "io":
		r.stallsOnly(sample.IOWaiting)
	case "network":
		r.network(true)
	case "systemContainers":
		r.systemContainers()
	case "runtime":
		for ok := r.enter('{') == present; ok && r.member(); {
			if string(r.key) == "imageFs" {
				r.addFullness(sample.ImageFilesystemShare, r.filesystem())
			} else {
				r.skip()
			}
		}
	default:
		return false
	}
	return true
}

// podExtra reads the current member of a pod, if it is wanted.
func (r *summaryReader) podExtra(whole *sample.Sample) bool {
	if !r.options.Custom {
		return false
	}
	switch string(r.key) {
	case "cpu":
		whole.Time = r.stallsOnly(sample.CPUWaiting)
	case "memory":
		r.stallsOnly(sample.MemoryWaiting)
	case "io":
		r.stallsOnly(sample.IOWaiting)
	case "network":
		r.network(false)
	case "ephemeral-storage":
		storage := r.filesystem()
		r.addAmount(sample.EphemeralStorage.Own(), storage.time, storage.used)
	case "volume":
		for ok := r.enter('[') == present; ok && r.more(']'); {
			r.addVolume(r.filesystem())
		}
	case "process_stats":
		r.processes()
	default:
		return false
	}
	return true
}

// claimGauges gives the gauges from first on to a pod, and the pod's time to the
// process count, which has none of its own.
func (r *summaryReader) claimGauges(first int, pod, uid ident.Key, podTime sample.Time) {
	kept := r.report.Gauges[:first]
	for _, g := range r.report.Gauges[first:] {
		g.Key.Pod, g.Key.UID = pod, uid
		if g.Key.Item == sample.Processes.Own() {
			g.Time = podTime
		}
		if g.Time != 0 {
			kept = append(kept, g)
		}
	}
	r.report.Gauges = kept
}

func (r *summaryReader) addGauge(item ident.Key, at sample.Time, value float64) {
	if len(r.report.Gauges) >= maxSamples*gaugesPerSample {
		r.fail(errTooManyEntries)
		return
	}
	r.report.Gauges = append(r.report.Gauges, sample.Gauge{Key: sample.Key{Item: item}, Time: at, Value: value})
}

// maxAmount is the last whole number that a gauge holds exactly.
const maxAmount = 1 << 53

func (r *summaryReader) addAmount(item ident.Key, at sample.Time, amount int64) {
	if at != 0 && 0 <= amount && amount <= maxAmount {
		r.addGauge(item, at, float64(amount))
	}
}

func (r *summaryReader) addShare(item ident.Key, at sample.Time, part, whole int64) {
	if at != 0 && whole > 0 && 0 <= part && part <= whole {
		r.addGauge(item, at, float64(part)/float64(whole))
	}
}

func (r *summaryReader) processes() {
	count := int64(sample.Absent)
	for ok := r.enter('{') == present; ok && r.member(); {
		if string(r.key) == "process_count" {
			r.amount(&count)
		} else {
			r.skip()
		}
	}
	// A running pod has a process, so zero means that nothing counted them.
	if 0 < count && count <= maxAmount {
		r.addGauge(sample.Processes.Own(), 0, float64(count))
	}
}

func (r *summaryReader) systemContainers() {
	for ok := r.enter('[') == present; ok && r.more(']'); {
		container := sample.Blank(sample.SystemContainer)
		for ok := r.enter('{') == present; ok && r.member(); {
			if string(r.key) == "name" {
				name, _ := r.text()
				container.Key.Item = systemContainerItem(name)
			} else if !r.usageMember(&container) {
				r.skip()
			}
		}
		if container.Key.Item != 0 {
			r.add(container)
		}
	}
}

func systemContainerItem(name []byte) ident.Key {
	switch string(name) {
	case "kubelet":
		return sample.KubeletContainer.Own()
	case "runtime":
		return sample.RuntimeContainer.Own()
	case "pods":
		return sample.PodsContainer.Own()
	}
	return 0
}

type filesystem struct {
	given                                         bool
	time                                          sample.Time
	used, available, capacity, inodes, inodesUsed int64
	// claim is set for a volume that comes from a PersistentVolumeClaim.
	claim ident.Key
}

func (r *summaryReader) filesystem() filesystem {
	const absent = sample.Absent
	fs := filesystem{used: absent, available: absent, capacity: absent, inodes: absent, inodesUsed: absent}
	for fs.given = r.enter('{') == present; fs.given && r.member(); {
		switch string(r.key) {
		case "time":
			r.sampleTime(&fs.time)
		case "usedBytes":
			r.amount(&fs.used)
		case "availableBytes":
			r.amount(&fs.available)
		case "capacityBytes":
			r.amount(&fs.capacity)
		case "inodes":
			r.amount(&fs.inodes)
		case "inodesUsed":
			r.amount(&fs.inodesUsed)
		case "pvcRef":
			fs.claim, _ = r.reference()
		default:
			r.skip()
		}
	}
	return fs
}

// addFullness goes by what is left, as eviction does. The image filesystem's
// usedBytes counts only the images on it.
func (r *summaryReader) addFullness(figure sample.Figure, fs filesystem) {
	if fs.available != sample.Absent {
		r.addShare(figure.Own(), fs.time, fs.capacity-fs.available, fs.capacity)
	}
}

func (r *summaryReader) addVolume(volume filesystem) {
	if volume.claim != 0 {
		r.addAmount(sample.VolumeUsed.Of(volume.claim), volume.time, volume.used)
		r.addShare(sample.VolumeUsedShare.Of(volume.claim), volume.time, volume.used, volume.capacity)
		r.addShare(sample.VolumeInodesShare.Of(volume.claim), volume.time, volume.inodesUsed, volume.inodes)
	}
}

// containerStorage is what the kubelet holds against a container's limit.
type containerStorage struct{ rootfs, logs filesystem }

func (r *summaryReader) containerExtra(storage *containerStorage) bool {
	switch {
	case r.options.Storage && string(r.key) == "rootfs":
		storage.rootfs = r.filesystem()
	case r.options.Storage && string(r.key) == "logs":
		storage.logs = r.filesystem()
	default:
		return false
	}
	return true
}

func (r *summaryReader) addContainerStorage(container ident.Key, s containerStorage) {
	if s.rootfs.given && s.logs.given && s.rootfs.used != sample.Absent && s.logs.used != sample.Absent {
		r.addAmount(sample.EphemeralStorage.Of(container), s.rootfs.time, s.rootfs.used+s.logs.used)
	}
}
