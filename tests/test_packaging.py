"""What a user has after installing the wheel, away from the checkout."""

import re
import sys
import tomllib
import zipfile

import pytest

from tests.helpers import QUICK
from tests.servers import ROOT, Command, set_options

JOB = """
import sys, seqrec, seqrec.cli
assert seqrec.__file__.startswith(sys.argv.pop()), seqrec.__file__
seqrec.cli.main()
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with Command([sys.executable, "-m", "hatchling", "build", "--target=wheel", f"-d{folder}"]) as build:
        build.ends()
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def files(root):
    paths = (root / "seqrec").rglob("*")
    return {path.relative_to(root) for path in paths if path.is_file() and "__pycache__" not in path.parts}


def test_the_wheel_holds_the_whole_package_and_runs_the_main_job(site, shop_log, tmp_path):
    assert files(site) == files(ROOT)
    (metadata,) = site.glob("*.dist-info")
    assert {path.name for path in site.iterdir()} == {"seqrec", metadata.name}
    assert "seqrec = seqrec.cli:main" in (metadata / "entry_points.txt").read_text()

    words = sys.executable, "-c", JOB, "run", shop_log, "--out=run", *set_options(QUICK), site
    with Command(words, {"PYTHONPATH": str(site)}, tmp_path) as job:
        output = job.ends()
    assert "Sample lists" in output and not re.search(r"\w+Warning\b", output), output
    assert {"report.html", "recommendations.parquet"} <= {path.name for path in (tmp_path / "run").iterdir()}


def test_the_extra_all_and_the_readme_have_every_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    names = [name for name in extras if name not in ("all", "dev")]
    assert extras["all"] == [f"seqrec[{','.join(names)}]"]
    assert [name for name in names if f"| `{name}` |" not in (ROOT / "README.md").read_text()] == []


@pytest.mark.parametrize(
    ("line", "offered"), [("seqrec re", "recommend"), ("seqrec run log.csv --wor", "--workers")]
)
def test_the_shell_completes_commands_and_options(line, offered):
    words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    with Command.seqrec(environment={"_SEQREC_COMPLETE": "complete_bash", **words}) as command:
        assert offered in command.ends().split()
