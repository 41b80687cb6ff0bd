#!/usr/bin/env bash
# The GPU tests and benchmark. They need no Ray, DuckDB, outside data or installed seqrec:
# only torch, numpy, pyarrow, pydantic, PyYAML, safetensors, scipy, tensorboardX, pytest and hypothesis.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}

"$python" -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch sees no CUDA device")'
"$python" -m pytest -m gpu $(grep -rlE --include='test_*.py' '^def test_.*\bdevice\b' tests)
"$python" -m benchmarks.padded
