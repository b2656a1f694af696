#!/bin/sh
# Runs the node in the virtual machine, and writes down what its cgroup files hold.
#   CONTAINERD, KUBELET  their command lines
#   IMAGES               the directory of image archives
#   READINGS             the file that readings_test.go reads
set -eu
mount --make-rshared /

eval "$CONTAINERD" &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.2; done
for archive in "$IMAGES"/*.tar; do ctr --namespace=k8s.io images import "$archive"; done
eval "$KUBELET" &

cd /sys/fs/cgroup
export LC_ALL=C
while sleep 1; do
	set -- /proc/meminfo
	for cgroup in ./ kubepods/*/pod*/ kubepods/*/pod*/*/ kubepods/pod*/ kubepods/pod*/*/; do
		# A pass takes long under emulation, so the uptime dates each CPU counter.
		set -- "$@" /proc/uptime "$cgroup"cpu.stat "$cgroup"memory.current "$cgroup"memory.stat "$cgroup"memory.swap.current \
			"$cgroup"cpu.pressure "$cgroup"memory.pressure "$cgroup"io.pressure
	done
	date '+begin %s%N'
	# Some files are missing: a cgroup may have just gone, and the root has no memory.current.
	grep -sHE '^([0-9. ]+$|(usage_usec|anon|file|inactive_file|some|full|SwapTotal:|SwapFree:) )' "$@" || true
	date '+end %s%N'
done >"$READINGS"
