#!/bin/sh
# Install a CPU build of torch where there is no NVIDIA GPU. On Linux the default wheel brings
# gigabytes of CUDA libraries; elsewhere, and with a GPU, the default is the right one.
set -eu
python=$1

if [ "$(uname)" != Linux ] || nvidia-smi -L >/dev/null 2>&1; then exit 0; fi
if "$python" -m pip show --quiet torch >/dev/null 2>&1; then exit 0; fi

# First any CPU wheel in the folders that pip is set to look in, then PyTorch's own index.
for source in "--no-index" "--index-url https://download.pytorch.org/whl/cpu"; do
    # shellcheck disable=SC2086
    version=$("$python" -m pip install --dry-run --no-deps --retries 1 --timeout 15 $source torch \
        2>/dev/null | sed -n 's/^Would install torch-\(.*+cpu\)$/\1/p')
    if [ -n "$version" ]; then
        # shellcheck disable=SC2086
        exec "$python" -m pip install --quiet --no-deps $source "torch==$version"
    fi
done
echo "No CPU build of torch was found, so the default one, which is much larger, will be used." >&2
