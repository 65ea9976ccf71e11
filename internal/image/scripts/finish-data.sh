#!/bin/sh
# The data image's last step, run by install.sh.
set -eu

ln -s /usr/bin/fdfind /usr/local/bin/fd

# fontconfig trusts a cache only while its directory keeps the date it had.
find /usr/share/fonts /usr/local/share/fonts -type d -exec touch --date="@$SOURCE_DATE_EPOCH" {} +
fc-cache --really-force --system-only

MPLCONFIGDIR=/var/cache/matplotlib python3 -c 'import matplotlib.font_manager'
chown -R 1000:1000 /var/cache/matplotlib
