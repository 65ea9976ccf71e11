#!/bin/sh
# An mmdebstrap hook, run on the host. Downloads the image's packages into
# $BUILD_DIR: $BASE_PACKAGES and their dependencies to base/, and what
# $EXTRA_PACKAGES add to extra/.
set -eu
export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
cache=$1/var/cache/apt/archives

# move_to DIR PACKAGES moves what PACKAGES need out of apt's cache.
move_to() {
	mkdir "$1"
	# shellcheck disable=SC2086 # a list of words
	plan=$(apt-get install --simulate $2)
	for name in $(echo "$plan" | sed -n 's/^Inst \([^ ]*\) .*/\1/p'); do
		find "$cache" -maxdepth 1 -name "${name}_*.deb" -exec mv {} "$1" \;
	done
}

# shellcheck disable=SC2086 # lists of words
apt-get install --download-only --yes $BASE_PACKAGES $EXTRA_PACKAGES
move_to "$BUILD_DIR/base" "$BASE_PACKAGES"
move_to "$BUILD_DIR/extra" "$BASE_PACKAGES $EXTRA_PACKAGES"
