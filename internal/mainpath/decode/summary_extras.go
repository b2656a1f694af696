package decode

import (
	"github.com/metricsserver/metrics-server/internal/common/report"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// This file reads what the Summary holds beyond CPU, memory and swap. Garbage in
// any of it costs that stat alone.

// wantsFilesystems is true for any extra, since each turns on the report on volumes.
func (r *summaryReader) wantsFilesystems() bool { return r.options.Storage || r.options.Custom }

// nodeExtra reads the current member of the node, if it is wanted.
func (r *summaryReader) nodeExtra() bool {
	switch member := string(r.key); {
	case member == "fs" && r.wantsFilesystems():
		root := r.filesystem()
		if r.options.Storage {
			r.addAmount(sample.StatKey{Stat: sample.EphemeralStorage}, root.time, root.used)
		}
		r.addNodeFilesystem(report.NodeFS, sample.RootFilesystemShare, root)
	case member == "runtime" && r.wantsFilesystems():
		r.runtimeFilesystems()
	case member == "io" && r.options.Custom:
		r.stallsOnly(sample.IOWaiting)
	case member == "network" && r.options.Custom:
		r.network(true)
	case member == "systemContainers" && r.options.Custom:
		r.systemContainers()
	default:
		return false
	}
	return true
}

// runtimeFilesystems leaves out containerFs, which is always on the same disk as one of the other two.
func (r *summaryReader) runtimeFilesystems() {
	for ok := r.enter('{') == present; ok && r.member(); {
		if string(r.key) == "imageFs" {
			r.addNodeFilesystem(report.ImageFS, sample.ImageFilesystemShare, r.filesystem())
		} else {
			r.skip()
		}
	}
}

// podExtra reads the current member of a pod, if it is wanted.
func (r *summaryReader) podExtra(whole *sample.Sample) bool {
	if r.wantsFilesystems() && string(r.key) == "volume" {
		for ok := r.enter('[') == present; ok && r.more(']'); {
			r.addVolume(r.filesystem())
		}
		return true
	}
	if !r.options.Custom {
		return false
	}
	switch string(r.key) {
	case "cpu":
		whole.Time = r.stallsOnly(sample.CPUWaiting)
	case "memory":
		r.podMemory()
	case "io":
		r.stallsOnly(sample.IOWaiting)
	case "network":
		r.network(false)
	case "ephemeral-storage":
		storage := r.filesystem()
		r.addAmount(sample.StatKey{Stat: sample.EphemeralStorage}, storage.time, storage.used)
	case "process_stats":
		r.processes()
	default:
		return false
	}
	return true
}

func (r *summaryReader) podMemory() {
	var at sample.Time
	var stalls pressure
	var rss int64
	for ok := r.enter('{') == present; ok && r.member(); {
		switch string(r.key) {
		case "time":
			r.sampleTime(&at)
		case "rssBytes":
			r.amount(&rss)
		default:
			r.pressureOrSkip(true, &stalls)
		}
	}
	r.addPressure(sample.MemoryWaiting, at, stalls)
	// Every process has some, so zero means that nothing measured it, as on Windows.
	if rss > 0 {
		r.addAmount(sample.StatKey{Stat: sample.RSS}, at, rss)
	}
}

// claimGauges gives the gauges from first on to a pod, and the pod's time to the
// process count, which has none of its own.
func (r *summaryReader) claimGauges(first int, pod, uid sample.Hash, podTime sample.Time) {
	kept := r.report.Gauges[:first]
	for _, g := range r.report.Gauges[first:] {
		g.Key.Of.Pod, g.Key.Of.UID = pod, uid
		if g.Key.Stat == sample.Processes {
			g.Time = podTime
		}
		if g.Time != 0 {
			kept = append(kept, g)
		}
	}
	r.report.Gauges = kept
}

func (r *summaryReader) addGauge(key sample.StatKey, at sample.Time, value float64) {
	if len(r.report.Gauges) >= maxSamples*gaugesPerSample {
		r.fail(errTooManyEntries)
		return
	}
	r.report.Gauges = append(r.report.Gauges, sample.Gauge{Key: key, Time: at, Value: value})
}

// maxAmount is the last whole number that a gauge holds exactly.
const maxAmount = 1 << 53

func (r *summaryReader) addAmount(key sample.StatKey, at sample.Time, amount int64) {
	if at != 0 && 0 <= amount && amount <= maxAmount {
		r.addGauge(key, at, float64(amount))
	}
}

func (r *summaryReader) addShare(key sample.StatKey, at sample.Time, part, whole int64) {
	if at != 0 && whole > 0 && 0 <= part && part <= whole {
		r.addGauge(key, at, float64(part)/float64(whole))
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
		r.addGauge(sample.StatKey{Stat: sample.Processes}, 0, float64(count))
	}
}

func (r *summaryReader) systemContainers() {
	for ok := r.enter('[') == present; ok && r.more(']'); {
		container := sample.Blank(sample.SystemContainer)
		for ok := r.enter('{') == present; ok && r.member(); {
			if string(r.key) == "name" {
				name, _ := r.text()
				container.Key.Container = systemContainerName(name)
			} else if !r.usageMember(&container) {
				r.skip()
			}
		}
		if container.Key.Container != 0 {
			r.add(container)
		}
	}
}

func systemContainerName(name []byte) sample.Hash {
	switch string(name) {
	case "kubelet", "runtime", "pods":
		return sample.HashBytes(name)
	}
	return 0
}

type filesystem struct {
	given                          bool
	time                           sample.Time
	used, available, capacity      int64
	inodes, inodesUsed, inodesFree int64
	// claim is set for a volume that comes from a PersistentVolumeClaim.
	claim sample.Hash
}

func (r *summaryReader) filesystem() filesystem {
	const absent = sample.Absent
	fs := filesystem{
		used: absent, available: absent, capacity: absent, inodes: absent, inodesUsed: absent, inodesFree: absent,
	}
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
		case "inodesFree":
			r.amount(&fs.inodesFree)
		case "pvcRef":
			fs.claim, _ = r.reference()
		default:
			r.skip()
		}
	}
	return fs
}

// addNodeFilesystem takes all that is not available for used, as eviction does. The image filesystem's usedBytes
// counts only the images on it, and so does its inodesUsed.
func (r *summaryReader) addNodeFilesystem(name string, share sample.Stat, fs filesystem) {
	if fs.available == sample.Absent {
		return
	}
	fs.used = fs.capacity - fs.available
	fs.inodesUsed = sample.Absent
	if fs.inodesFree != sample.Absent {
		fs.inodesUsed = fs.inodes - fs.inodesFree
	}
	r.addAmount(sample.StatKey{Claim: sample.HashOf(name), Stat: sample.VolumeUsed}, fs.time, fs.used)
	r.addSpace(sample.HashOf(name), fs)
	if r.options.Custom {
		r.addShare(sample.StatKey{Stat: share}, fs.time, fs.used, fs.capacity)
	}
}

func (r *summaryReader) addVolume(volume filesystem) {
	if volume.claim == 0 {
		return
	}
	r.addAmount(sample.StatKey{Claim: volume.claim, Stat: sample.VolumeUsed}, volume.time, volume.used)
	r.addSpace(volume.claim, volume)
	if r.options.Custom {
		r.addShare(sample.StatKey{Claim: volume.claim, Stat: sample.VolumeUsedShare}, volume.time,
			volume.used, volume.capacity)
		r.addShare(sample.StatKey{Claim: volume.claim, Stat: sample.VolumeInodesShare}, volume.time,
			volume.inodesUsed, volume.inodes)
	}
}

// addSpace adds nothing for a block device, of which the kubelet gives the capacity and zeros.
func (r *summaryReader) addSpace(name sample.Hash, fs filesystem) {
	if fs.used <= 0 && fs.available <= 0 || fs.used > fs.capacity || fs.available > fs.capacity {
		return
	}
	r.addAmount(sample.StatKey{Claim: name, Stat: sample.VolumeCapacity}, fs.time, fs.capacity)
	r.addAmount(sample.StatKey{Claim: name, Stat: sample.VolumeAvailable}, fs.time, fs.available)
	if fs.inodes > 0 && fs.inodesUsed <= fs.inodes {
		r.addAmount(sample.StatKey{Claim: name, Stat: sample.VolumeInodes}, fs.time, fs.inodes)
		r.addAmount(sample.StatKey{Claim: name, Stat: sample.VolumeInodesUsed}, fs.time, fs.inodesUsed)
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

func (r *summaryReader) addContainerStorage(container sample.Hash, s containerStorage) {
	if s.rootfs.given && s.logs.given && s.rootfs.used != sample.Absent && s.logs.used != sample.Absent {
		r.addAmount(sample.StatKey{Of: sample.Key{Container: container}, Stat: sample.EphemeralStorage},
			s.rootfs.time, s.rootfs.used+s.logs.used)
	}
}
