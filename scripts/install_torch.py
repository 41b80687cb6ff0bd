"""Install torch for an interpreter: the CUDA build only where there is an NVIDIA GPU to use it.

Usage: python scripts/install_torch.py PYTHON
"""

import shutil
import subprocess
import sys

TORCH = "torch==2.13.0"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def main(python: str) -> None:
    def install(*arguments: str, quiet: bool = False) -> bool:
        command = [python, "-m", "pip", "install", "--quiet", *arguments]
        return subprocess.run(command, capture_output=quiet, check=False).returncode == 0

    has_gpu = shutil.which("nvidia-smi") and subprocess.run(["nvidia-smi", "-L"], check=False).returncode == 0
    # Only on Linux does PyPI's default build bring several gigabytes of CUDA libraries.
    # pip's own sources are asked for the CPU build first, so that a mirror that has it is enough.
    if sys.platform == "linux" and not has_gpu:
        if install(f"{TORCH}+cpu", quiet=True) or install(f"{TORCH}+cpu", "--index-url", CPU_INDEX):
            return
        print("The CPU build of torch could not be fetched; installing the default build.", file=sys.stderr)
    if not install(TORCH):
        sys.exit(f"Could not install {TORCH}.")


if __name__ == "__main__":
    main(sys.argv[1])
