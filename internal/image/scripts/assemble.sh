#!/bin/sh
# Makes /out/rootfs.erofs from the files under /build. Runs as root inside
# gVisor, with no network, in the builder's root file system.
set -eu

# Standard output carries the names of steps and nothing else.
exec 3>&1 1>&2
umask 022

# Every file gets this date, so the same packages make the same image.
export SOURCE_DATE_EPOCH=1767225600

mkdir /image
cd /image

echo "unpacking Debian's base system" >&3
for dir in bin sbin lib lib64; do
	mkdir -p usr/$dir
	ln -s usr/$dir $dir
done
# dpkg has to be there, with all that its scripts run, before it can install itself.
for deb in /build/base/*.deb; do
	dpkg-deb --fsys-tarfile "$deb" | tar --extract --keep-directory-symlink
done

mkdir build
mount --bind /build build
mount --bind /dev dev
mount --bind /proc proc
chroot . /bin/sh /build/install.sh
umount build dev proc
rmdir build

echo "writing the image" >&3
# gVisor can map only data that is uncompressed and starts on a page.
mkfs.erofs --quiet -Enoinline_data -x-1 -T$SOURCE_DATE_EPOCH \
	-U00000000-0000-0000-0000-000000000000 /out/rootfs.erofs /image
