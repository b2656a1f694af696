#!/bin/sh
# The first process of the test's namespaces: prepares them, then runs its arguments.
#   CGROUPS       the cgroups to join
#   HIERARCHIES   their controllers, as /proc/self/cgroup names them; empty with cgroup v2
#   PRIVATE_DIRS  directories to cover with empty ones
#   NODE_ADDRESS  the node's address
set -eu
[ $$ = 1 ] || { echo 'enter.sh must be the first process of new namespaces' >&2; exit 1; }

# A cgroup namespace is rooted where its maker is, so join first.
if [ -n "$CGROUPS" ]; then
	for cgroup in $CGROUPS; do echo $$ >"$cgroup/cgroup.procs"; done
	CGROUPS='' exec unshare --cgroup sh "$0" "$@"
fi

# Without --no-mtab, mount would leave a directory in the machine's /run.
mount --no-mtab --make-rprivate /
mount --no-mtab -t proc proc /proc
for dir in $PRIVATE_DIRS; do mount --no-mtab -t tmpfs -o mode=755 tmpfs "$dir"; done

umount --recursive /sys/fs/cgroup
mount -t sysfs sysfs /sys
if [ -z "$HIERARCHIES" ]; then
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	# Only a cgroup without processes can hand controllers down.
	mkdir /sys/fs/cgroup/init
	echo $$ >/sys/fs/cgroup/init/cgroup.procs
	read -r controllers </sys/fs/cgroup/cgroup.controllers
	for controller in $controllers; do echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control; done
else
	mount -t tmpfs tmpfs /sys/fs/cgroup
	for hierarchy in $HIERARCHIES; do
		dir=/sys/fs/cgroup/${hierarchy#name=}
		mkdir "$dir"
		case $hierarchy in
		# Without name=systemd, containerd reports zero for every container.
		name=*) mount -t cgroup -o "none,$hierarchy" cgroup "$dir" ;;
		*) mount -t cgroup -o "$hierarchy" cgroup "$dir" ;;
		esac
		case $hierarchy in
		*,*) for controller in $(echo "$hierarchy" | tr , ' '); do ln -s "$dir" "/sys/fs/cgroup/$controller"; done ;;
		esac
	done
fi

# The kubelet writes these machine-wide settings unless they seem to hold its values.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	cover=$(mktemp -p /run)
	echo "${setting#*=}" >"$cover"
	mount --bind "$cover" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

ip link set lo up
ip link add eth0 type bridge
ip address add "$NODE_ADDRESS/24" dev eth0
ip link set eth0 up
ip route add default dev eth0

# Not exec: this shell must stay, to reap the processes that containerd orphans.
"$@"
exit
