"""One virtual environment per peer library, and a way to run its driver there. Standard library only.

Usage: python benchmarks/peers/environments.py NAME [DRIVER ARGUMENTS]
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

PEERS = ("recbole", "rectools", "replay", "classics", "counting")
PYTHON = "3.11"  # RecBole and RecTools need libraries that have no build for later ones.
HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
INSTALL = ROOT / "scripts" / "install.sh"

# glibc returns large blocks to the kernel when they are freed, so each step's logits would fault in again.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(64 << 30)}


def fingerprint(name: str) -> str:
    """A digest of everything that decides what the peer's environment holds."""
    recipe = (HERE / f"{name}.txt").read_bytes() + INSTALL.read_bytes() + PYTHON.encode()
    return hashlib.sha256(recipe).hexdigest()


def python_of(name: str) -> Path:
    """The interpreter of the peer's environment, which is made first if it is missing or out of date."""
    if name not in PEERS:
        raise ValueError(f"Unknown peer {name!r}; choose from {', '.join(PEERS)}.")
    home = ROOT / ".venvs" / name
    python, stamp = home / "bin" / "python", home / "fingerprint"
    if python.exists() and stamp.exists() and stamp.read_text() == fingerprint(name):
        return python
    print(f"Installing {name} into {home}", file=sys.stderr)
    command = [INSTALL, home, PYTHON, "--exact", "--requirements", HERE / f"{name}.txt"]
    subprocess.run(command, stdout=sys.stderr, check=True)
    stamp.write_text(fingerprint(name))
    return python


def run(name: str, *args: object) -> dict[str, Any]:
    """Run the peer's driver with these arguments and return its report."""
    command = [str(python_of(name)), str(HERE / f"run_{name}.py"), *map(str, args)]
    if "--log" in command[:-1]:  # The driver runs in another directory.
        at = command.index("--log") + 1
        command[at] = str(Path(command[at]).resolve())
    with tempfile.TemporaryDirectory(prefix=f"{name}-") as scratch:
        env = {**os.environ, **KEEP_FREED_MEMORY, "PEER_STARTED": repr(time.time())}
        done = subprocess.run(command, cwd=scratch, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{name} exited with status {done.returncode}:\n{done.stderr[-4000:]}")
    return json.loads(done.stdout.splitlines()[-1])


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print(json.dumps(run(*sys.argv[1:])) if sys.argv[2:] else python_of(sys.argv[1]))
