#!/bin/sh
# Turns the unpacked base system into the image. Runs chrooted in it, started by
# assemble.sh, with the names of steps going to descriptor 3.
set -eu
export DEBIAN_FRONTEND=noninteractive PYTHONDONTWRITEBYTECODE=1 PYTHONHASHSEED=0

step() { echo "$1" >&3; }

install_debs() {
	# The order is arbitrary, so dependencies are only all there at the end.
	dpkg --unpack --force-depends --force-unsafe-io --no-triggers \
		--path-exclude='/usr/share/doc/*' --path-include='/usr/share/doc/*/copyright' \
		--path-exclude='/usr/share/info/*' --path-exclude='/usr/share/locale/*' \
		--path-exclude='/usr/share/man/*/*' --path-exclude='*/NotoSerifCJK-*' \
		"$@" 3>&-
	dpkg --configure --pending 3>&-
}

step "installing Debian packages"
# Other packages' scripts need the users and directories that these two set up.
dpkg --install --force-depends /build/base/base-passwd_*.deb /build/base/base-files_*.deb 3>&-
install_debs /build/base/*.deb
install_debs /build/extra/*.deb
rm -rf /usr/share/info/* /usr/share/locale/* /usr/share/man/*
find /usr/share/doc -type f ! -name copyright -delete

step "installing Python packages"
rm /usr/lib/python3.11/EXTERNALLY-MANAGED
python3 "$(echo /build/wheels/pip-*.whl)/pip" install --no-index --find-links /build/wheels \
	--require-hashes --no-deps --no-compile --no-cache-dir --ignore-installed \
	--root-user-action ignore --requirement /build/requirements.txt
pip check

step "compiling Python modules"
# Unchecked, because the image has no true modification times to compare. The
# libraries' own test suites would double the time.
python3 -m compileall -q -f -j0 --invalidation-mode unchecked-hash -x '/tests/' \
	/usr/lib/python3.11 /usr/lib/python3/dist-packages /usr/local/lib/python3.11

step "preparing the user and caches"
echo 'user:x:1000:1000::/home/user:/bin/bash' >>/etc/passwd
echo 'user:x:1000:' >>/etc/group
install -d -o 1000 -g 1000 /workspace
ln -s /workspace /home/user
mkdir -p /mnt/servers /opt/cubby /etc/cubby
install -m 644 /build/manifest.json /etc/cubby/
echo cubby >/etc/hostname
printf '127.0.0.1\tlocalhost cubby\n::1\tlocalhost\n' >/etc/hosts

/bin/sh /build/finish.sh

find / -xdev -type f -perm /6000 -exec chmod ug-s {} +
find /run /tmp /var/log /var/cache/ldconfig -mindepth 1 -delete
rm -f /var/cache/debconf/*-old /var/lib/dpkg/*-old
# runsc mounts a tmpfs of unlimited size over a /tmp that is empty.
touch /tmp/.keep
