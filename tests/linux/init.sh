#!/bin/busybox sh
# The guest's first process: a shell on the virtio port. If it ends, the kernel panics and QEMU exits.
set -e
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
for module in /modules/*; do insmod "$module"; done
# Port 1 of the second virtio device.
until [ -e /dev/vport1p1 ]; do usleep 10000; done
# The port discards what comes before it is open, so the guest speaks first.
{ echo status 0; sh; } <>/dev/vport1p1 >&0 2>&0
