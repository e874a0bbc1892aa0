#!/usr/bin/env bash
# docker/make_base_image.sh NAME: builds Debian 12 with conda-forge's Python as the image NAME.
# It replaces the Dockerfile's default BASE_IMAGE on a machine that cannot pull images.
# Requires root, buildah, debootstrap and micromamba.
set -euo pipefail
image_name=${1:?Usage: docker/make_base_image.sh NAME}
python_version=$(cat "$(dirname "$0")/../.python-version")
root_directory=$(mktemp -d)
trap 'rm -rf --one-file-system "$root_directory"' EXIT
chmod 755 "$root_directory"

debootstrap --variant=minbase --include=ca-certificates bookworm "$root_directory"
rm "$root_directory"/var/cache/apt/archives/*.deb
micromamba create --quiet --yes --channel conda-forge --prefix "$root_directory/opt/python" \
    --relocate-prefix /opt/python "python=$python_version" pip

container=$(buildah from scratch)
buildah add --quiet "$container" "$root_directory" /
buildah config --env PATH=/opt/python/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
buildah commit --quiet --rm "$container" "$image_name"
