#!/usr/bin/env bash
# Builds the image with buildah, starts it, and trains and predicts in it. It needs root, buildah,
# debootstrap and curl, but neither a Docker engine nor an image registry.
set -euo pipefail
cd "$(dirname "$0")/.."
export BUILDAH_ISOLATION=chroot STORAGE_DRIVER=vfs
base=localhost/cattree-base
port=${PORT:-18000}
url=http://127.0.0.1:$port
work=$(mktemp -d)
container=
server=

clean_up() {
    [ -z "$server" ] || kill "$server" || true
    wait
    [ -z "$container" ] || buildah rm "$container" >/dev/null
    rm -rf "$work"
}
trap clean_up EXIT

make_base_image() {
    debootstrap --variant=minbase --include=python3-venv,ca-certificates bookworm "$work/root"
    # pip must trust what this machine trusts, in case a proxy stands before the package index.
    cp /etc/ssl/certs/ca-certificates.crt "$work/root/etc/ssl/certs/"
    local empty
    empty=$(buildah from scratch)
    buildah add "$empty" "$work/root" /
    buildah config --env PIP_CERT=/etc/ssl/certs/ca-certificates.crt \
        --env PATH=/usr/sbin:/usr/bin:/sbin:/bin "$empty"
    buildah commit --format docker --rm "$empty" "$base"
}

post() {
    curl --silent --show-error --fail-with-body --json "$2" "$url$1"
}

buildah inspect --type image "$base" >/dev/null 2>&1 || make_base_image
buildah build --format docker --build-arg BASE_IMAGE="$base" --tag localhost/cattree .
container=$(buildah from localhost/cattree)

# Of the image's own folders, its user can write only to the volume and the temporary ones.
[ "$(buildah run "$container" id -u)" = 10001 ]
[ -z "$(buildah run "$container" find /opt/cattree -writable -not -type l)" ]

mkdir -m 1777 "$work/data" "$work/tmp"
buildah run --volume "$work/data:/data" --volume "$work/tmp:/tmp" "$container" \
    sh -c "echo \$\$ >/tmp/pid && exec entrypoint serve --host 127.0.0.1 --port $port" &
started=$SECONDS
until [ -s "$work/tmp/pid" ]; do sleep 0.1 && ((SECONDS - started < 60)) || exit 1; done
server=$(<"$work/tmp/pid")
curl --silent --fail --retry 120 --retry-delay 1 --retry-all-errors "$url/health/ready"
echo " after $((SECONDS - started)) s"

rows=$(printf '{"plan": "pro", "left": false}, {"plan": "free", "left": true},%.0s' {1..50})
for algorithm in tree boosting; do
    post "/train?wait=120" '{"model": "churn", "target": "left", "rows": ['"${rows%,}"'],
        "params": {"algorithm": "'$algorithm'"}}' | grep '"status":"succeeded"' >/dev/null
    for route in /predict /explain; do
        post $route '{"model": "churn", "rows": [{"plan": "free"}, {"plan": "pro"}]}' |
            grep -F '"predictions":[true,false]'
    done
done

# Nothing was compiled: the kernels are still those that came with the image.
buildah run --volume "$work/tmp:/tmp" "$container" \
    diff --recursive --brief /opt/cattree/kernels /tmp/cattree-kernels-10001
echo "The image trains and predicts as user 10001, without compiling."
