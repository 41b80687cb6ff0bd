"""Which torch scripts/install.sh takes, from folders of empty wheels."""

import os
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.servers import ROOT, Command

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere PyPI's torch has no CUDA")


def offer(folder, name, version):
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / (file := f"{name}-{version}-py3-none-any.whl"), "w") as wheel:
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    (folder / "index.html").write_text(f'<a href="{file}">{file}</a>')


@pytest.mark.parametrize(
    ("gpu", "cpu_build", "taken"),
    [
        (False, "2.16.0+cpu", "2.16.0+cpu"),
        (False, "2.15.0+cpu", "2.16.0"),
        (False, None, "2.16.0"),
        (True, "2.16.0+cpu", "2.16.0"),
    ],
)
def test_the_cpu_build_is_taken_without_a_gpu_unless_it_is_older_or_absent(gpu, cpu_build, taken, tmp_path):
    offer(tmp_path / "index/torch", "torch", "2.16.0")
    offer(tmp_path / "index/pip", "pip", "1")
    if cpu_build:
        offer(tmp_path / "cpu", "torch", cpu_build)
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nexit {int(not gpu)}")
    (tmp_path / "nvidia-smi").chmod(0o755)
    environment = {
        "PATH": os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "TORCH_CPU_BUILDS": str(tmp_path / "cpu"),
        "UV_DEFAULT_INDEX": (tmp_path / "index").as_uri(),
        "UV_NO_CACHE": "1",
        "UV_OFFLINE": "1",
    }
    words = ROOT / "scripts/install.sh", tmp_path / "venv", sysconfig.get_python_version(), "torch"
    with Command(words, environment) as install:
        assert ("cannot be reached" in install.ends()) == (cpu_build is None)
    assert [path.name for path in tmp_path.glob("venv/lib/*/*/torch-*")] == [f"torch-{taken}.dist-info"]
