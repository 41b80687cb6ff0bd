import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from seqrec.scratch import scratch_folder, sweep

OWNER = """
import select, sys
from seqrec.scratch import scratch_folder
with scratch_folder() as outer, scratch_folder() as inner:
    for folder in (outer, inner):
        (folder / "log.csv").write_text("user,item")
    print(inner, flush=True)
    while not select.select([sys.stdin], [], [], 0.05)[0]:
        pass
"""


@contextmanager
def owner(root):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", OWNER], env=os.environ | {"TMPDIR": str(root)}, **pipes
    ) as p:
        yield p, Path(p.stdout.readline().strip())


def test_a_folder_is_private_and_goes_with_its_block(tmp_path):
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(KeyError), scratch_folder(tmp_path) as folder:
        assert not list(folder.iterdir())
        assert folder.parent.stat().st_mode & 0o777 == 0o700
        (folder / "log.csv").touch()
        raise KeyError
    assert not list(tmp_path.iterdir())
    assert signal.getsignal(signal.SIGTERM) is handler


def test_sigterm_removes_every_folder_and_still_ends_the_process(tmp_path):
    with owner(tmp_path) as (process, _):
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM
    assert not list(tmp_path.iterdir())


def test_the_next_use_removes_a_killed_owners_folder_and_no_other(tmp_path):
    (users_own := tmp_path / "seqrec-results").mkdir()
    with owner(tmp_path) as (killed, dead), owner(tmp_path) as (_, live):
        killed.kill()
        killed.wait()
        assert (dead / "log.csv").exists()
        with scratch_folder(tmp_path) as mine:
            sweep(tmp_path)
            assert mine.is_dir() and (live / "log.csv").exists()
            assert not dead.parent.exists()
    assert list(tmp_path.iterdir()) == [users_own]
