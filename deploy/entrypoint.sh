#!/bin/sh
# Numba reads only a cache that it could also write, so the kernels compiled into the image are
# copied to NUMBA_CACHE_DIR. The root file system can then be read-only.
set -eu
cp -R "$(dirname "$0")/../kernels/." "$NUMBA_CACHE_DIR"
exec tickvane "$@"
