#!/bin/sh
# numba reads compiled kernels only from a folder that it can write to, and the image is read-only.
set -eu
mkdir -p "$NUMBA_CACHE_DIR"
cp -R "$KERNELS/." "$NUMBA_CACHE_DIR"
exec streamgrad "$@"
