#!/busybox sh
# The virtual machine's first process: makes the host's files its root, then runs guest-node.sh.
#   PRIVATE_DIRS  directories to cover with empty ones
#   DIR           the cluster's directory, the only one of the host's that is writable
#   ADDRESS       the node's address
set -eu
/busybox mkdir -p /bin /proc /host /lib/modules
/busybox --install -s /bin
. /settings
host_path=$PATH
PATH=/bin
mount -t proc proc /proc
mount -t devtmpfs devtmpfs /dev

mv /modules "/lib/modules/$(uname -r)"
depmod
for module in /lib/modules/*/*.ko*; do
	module=${module##*/}
	modprobe "${module%.ko*}"
done

mkswap /dev/vda
swapon /dev/vda
ip link set lo up
ip address add "$ADDRESS/24" dev eth0
ip link set eth0 up

mount -t 9p -o trans=virtio,msize=512000,ro,cache=loose root /host
for dir in $PRIVATE_DIRS; do mount -t tmpfs -o mode=755 tmpfs "/host$dir"; done
mount -t 9p -o trans=virtio,msize=512000 cluster "/host$DIR"
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t cgroup2 cgroup2 /host/sys/fs/cgroup
mount -t devtmpfs devtmpfs /host/dev
cp /node.sh /host/run
PATH=$host_path exec /busybox switch_root /host /bin/sh /run/node.sh
