#!/bin/sh
# Boots systemd, with no services, on a throw-away copy of this machine's files. Runs as process 1 of
# new mount, process, cgroup, host name and IPC namespaces, in the machine's empty folder.
set -eu
[ $$ -eq 1 ]

mkdir layers data srv
mount -t tmpfs tmpfs layers
mkdir layers/upper layers/work layers/root
mount -t overlay -o lowerdir=/,upperdir=layers/upper,workdir=layers/work overlay layers/root
root=layers/root
# Segments are too large to keep in memory.
mkdir -p $root/var/lib/gantry $root/srv
mount --bind data $root/var/lib/gantry
mount --bind srv $root/srv

mount -t proc proc $root/proc
mount --bind -o ro $root/proc/sys $root/proc/sys
mount -t sysfs -o ro sysfs $root/sys
mount -t cgroup2 cgroup2 $root/sys/fs/cgroup
for folder in "$root"/dev "$root"/run "$root"/etc/systemd/system \
    "$root"/lib/systemd/system/*.wants "$root"/lib/systemd/system-generators; do
    mount -t tmpfs -o mode=755 tmpfs "$folder"
done
mknod -m 666 $root/dev/null c 1 3
mknod -m 666 $root/dev/zero c 1 5
mknod -m 666 $root/dev/full c 1 7
mknod -m 666 $root/dev/random c 1 8
mknod -m 666 $root/dev/urandom c 1 9
mknod -m 666 $root/dev/tty c 5 0
mknod -m 666 $root/dev/ptmx c 5 2

cd $root
pivot_root . mnt
umount --lazy /mnt
exec env -i container=gantry-test /lib/systemd/systemd --unit=basic.target
