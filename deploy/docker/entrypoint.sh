#!/bin/sh
# numba ignores a cache that it cannot write to. /dev/shm is writable even when the root file system is not.
set -eu
mkdir -p "$NUMBA_CACHE_DIR"
cp -R "$BUILT_KERNELS/." "$NUMBA_CACHE_DIR"
exec stream-maha "$@"
