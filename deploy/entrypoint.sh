#!/bin/sh
# Runs `cattree` in the image, with the kernels that were compiled when the image was built.
set -eu
compiled=/opt/cattree/kernels

# Cached kernels fit one CPU model, so name a family that the builder and the host are both in.
if grep -qw avx2 /proc/cpuinfo; then family=x86-64-v3; else family=generic; fi
export NUMBA_CPU_NAME="$family" NUMBA_CPU_FEATURES=""

if [ "${1-}" = --compile-kernels ]; then
    CATTREE_CACHE_DIR=$compiled python -m cattree.warmup
    exec chmod -R a+rX "$compiled"
fi

# A copy that can be written to, so that a host of the other family compiles only once.
if [ -w /tmp ]; then writable=/tmp; else writable=$CATTREE_DATA_DIR; fi
export CATTREE_CACHE_DIR="${CATTREE_CACHE_DIR:-$writable/cattree-kernels-$(id -u)}"
mkdir -p "$CATTREE_CACHE_DIR"
cp -R "$compiled/." "$CATTREE_CACHE_DIR"

[ "${1-}" != cattree ] || shift
exec cattree "$@"
