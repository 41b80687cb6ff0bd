#!/usr/bin/env bash
# Install packages into a virtual environment of the given Python, which uv fetches if it is absent.
# Usage: scripts/install.sh FOLDER PYTHON_VERSION ARGUMENTS_OF_PIP_INSTALL...
set -euo pipefail
folder=$1 version=$2
shift 2
cpu_builds=${TORCH_CPU_BUILDS:-https://download.pytorch.org/whl/cpu/torch/}

own_uv=$(cd "$(dirname "$0")/.." && pwd)/.venvs/uv
PATH=$PATH:$own_uv/bin
if ! command -v uv >/dev/null; then
  (cd / && python3 -m venv --clear "$own_uv") # In the checkout, pyenv would insist on .python-version.
  "$own_uv/bin/python" -m pip install --quiet uv
fi

if [[ $("$folder/bin/python" --version 2>/dev/null) != "Python $version".* ]]; then
  uv venv --quiet --no-project --clear --seed --python "$version" "$folder"
fi
install=(uv pip install --quiet --python "$folder/bin/python")

# On Linux, PyPI's torch brings several gigabytes of CUDA libraries. Offered both builds, uv takes the
# newest release, and of that the CPU build.
if [[ $OSTYPE == linux* ]] && ! nvidia-smi -L &>/dev/null; then
  if UV_HTTP_RETRIES=0 "${install[@]}" --dry-run --no-deps --find-links "$cpu_builds" torch 2>/dev/null; then
    install+=(--find-links "$cpu_builds")
  else
    echo "The CPU builds of torch cannot be reached, so it comes from PyPI, with its CUDA libraries." >&2
  fi
fi
"${install[@]}" "$@"
