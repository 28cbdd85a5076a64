#!/usr/bin/env bash
# Builds the Dockerfile and runs the image through training, predicting and a restart with its volume.
# It needs no Docker engine and no image registry: only root on Debian, buildah, debootstrap and pip.
#
#   scripts/check_image.sh CACHE_FOLDER [DEBIAN_MIRROR]
#
# The cache folder keeps the base system and the wheels for the next run.
set -euo pipefail

cache=$(realpath -m "${1:?usage: $0 CACHE_FOLDER [DEBIAN_MIRROR]}")
mirror=${2:-}
cd "$(dirname "$0")/.."
mkdir -p "$cache"
work=$(mktemp -d "$cache/run.XXXXXX")
volume=$work/volume
port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
key=$(python3 -c 'import secrets; print(secrets.token_hex())')
server=

step() { echo "== $*"; }
fail() { echo "FAILED: $*" >&2; exit 1; }
store() { buildah --root "$work/images" --runroot "$work/state" --storage-driver vfs "$@"; }

clean_up() {
    local status=$?
    if [[ -n $server ]]; then stop_service || true; fi
    if ((status != 0)) && [[ -f $work/service.log ]]; then cat "$work/service.log" >&2; fi
    rm -rf --one-file-system "$work"
}
trap clean_up EXIT

make_base() {
    # shellcheck source=/dev/null
    suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
    if [[ ! -d $cache/base ]]; then
        # shellcheck disable=SC2016
        [[ -n $mirror ]] || mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $suite" | sed -n 1p)
        debootstrap --variant=minbase --include=python3-venv "$suite" "$work/base" "${mirror:?give a Debian mirror}"
        mv "$work/base" "$cache/base"
    fi
    store add --quiet "$(store from --name base scratch)" "$cache/base" / >/dev/null
    store config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin base
    store commit --quiet --rm base localhost/base
}

build_image() {
    # The base's own interpreter chooses the wheels, through this machine's pip and its settings.
    python3 -m pip --python "$cache/base/usr/bin/python3" download --quiet --only-binary=:all: \
        --dest "$cache/wheels" --requirement requirements.txt hatchling
    printf '[global]\nno-index = true\nfind-links = /wheels\n' >"$work/pip.conf"
    # The OCI format has no place for a health check.
    store build --format docker --isolation chroot --pull-never --build-arg BASE=localhost/base \
        --volume "$cache/wheels:/wheels:ro" --volume "$work/pip.conf:/etc/pip.conf:ro" --tag localhost/rbm .
}

# Reads a list from the image's configuration into the array named first.
read_config() {
    mapfile -t "$1" < <(store inspect --type image --format "{{range $2}}{{println .}}{{end}}" localhost/rbm | sed '/^$/d')
}

new_container() {
    container=$(store from --pull-never localhost/rbm)
    store config --volume /data- "$container" # or buildah's anonymous volume can hide the mounted one
}

# A chroot shares this machine's network, so the service gets a free port and a key.
inside() {
    store run --isolation chroot --volume "$volume:/data" --env "RBM_PORT=$port" --env "RBM_API_KEY=$key" \
        --env "RBM_URL=http://127.0.0.1:$port" "$container" -- "$@"
}

is_healthy() { inside "${health_check[@]:1}" 2>/dev/null; }

start_service() {
    # shellcheck disable=SC2016
    inside sh -c 'echo $$ >/data/pid && exec "$@"' sh "${entrypoint[@]}" "${command[@]}" >>"$work/service.log" 2>&1 &
    server=$!
    for _ in {1..60}; do
        is_healthy && return
        kill -0 "$server" || break
        sleep 1
    done
    fail "the health check never passed"
}

stop_service() {
    local job=$server
    server=
    kill -TERM "$(<"$volume/pid")" && wait "$job"
}

step "Making the base image"
make_base
step "Building"
build_image
declare -a entrypoint command health_check
read_config entrypoint .Docker.Config.Entrypoint
read_config command .Docker.Config.Cmd
read_config health_check .Docker.Config.Healthcheck.Test
[[ $(store inspect --type image --format '{{.Docker.Config.Volumes}}' localhost/rbm) == */data* ]] || fail "/data is not a volume"
[[ ${health_check[0]} == CMD ]] || fail "the image has no health check"

new_container
cp -a "$(store mount "$container")/data" "$volume" # as Docker fills a new volume, owner and all

inside touch /data/mounted
[[ -f $volume/mounted ]] || fail "the volume is not mounted"

step "It is not root, and does not start open to the network"
[[ $(inside id -u) != 0 ]] || fail "it runs as root"
refusal=$(inside env RBM_API_KEY= timeout 60 "${entrypoint[@]}" "${command[@]}" 2>&1) && fail "it started with no key"
[[ $refusal == *RBM_API_KEY* ]] || fail "$refusal"
is_healthy && fail "the health check passes with no service"

step "Training and predicting"
start_service
inside python3 -c 'from PIL import Image, ImageDraw
page = Image.new("L", (100, 100), 255)
ImageDraw.Draw(page).line([(28, 22), (72, 22), (44, 84)], fill=0, width=8)
page.save("seven.png")'
[[ $(inside rbm predict seven.png | cut -f2) == 7 ]] || fail "the shipped model does not read a 7"
inside rbm train mnist-5k --name kept --set hidden_units=20 --set pretrain.epochs=2 --set classifier.epochs=5
inside rbm log-z kept
before=$(inside rbm predict --json --model kept seven.png)
[[ -n $(inside find /tmp/numba -name '*.nbc') ]] || fail "Numba cached nothing"
[[ $(inside rbm read seven.png | cut -f2) == 7 ]] || fail "it reads no number"
inside rbm backup /data/backup

step "SIGTERM, and then a new container with the same volume"
stop_service || fail "SIGTERM did not stop it cleanly"
store rm "$container" >/dev/null
new_container
start_service
[[ $(inside rbm predict --json --model kept seven.png) == "$before" ]] || fail "the model changed or was lost"
[[ $(inside rbm jobs --kind training) == *succeeded* ]] || fail "the job was lost"
stop_service || fail "SIGTERM did not stop it cleanly"
step "The image works"
