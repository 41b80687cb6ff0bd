"""The manual: its examples run, its links hold, and it stays short."""

import logging
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.csv
import pytest
import typer

import seqrec
from seqrec import cli
from seqrec.config import Config
from seqrec.data.synthetic import AISLES
from seqrec.recipes import recipe_names
from tests.helpers import DOCS

ROOT = DOCS.parent
MANUAL = [ROOT / "README.md", *sorted(set(DOCS.glob("*.md")) - {DOCS / "reference.md"})]
MOST_WORDS = 15_000
EPOCHS = 3

OURS = ("seqrec ", "export SEQREC_")
"""How a command that is run begins. Those of other programs, such as `ray job submit`, are only parsed."""
ONLY_PARSED = {
    "s3://": "needs a cloud",
    "seqrec data ": "downloads a public set",
    "seqrec reproduce ": "needs the public sets, and hours",
    "--grid ufrec": "trains 144 models",
    "seqrec index ": "needs 50,000 items",
    "seqrec serve ": "never ends",
    "urlopen(": "needs that server; tests/server runs it",
}
"""So is an example that holds one of these, for the reason beside it."""


def fenced(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(language, block):
    """In a `console` block the commands follow a prompt, and the other lines are their output."""
    lines = block.replace("\\\n", " ").splitlines()
    return lines if language == "sh" else [line[2:] for line in lines if line.startswith("$ ")]


def file_of(block):
    """A block that starts with a comment such as `# mine.yaml` is a file, or a further part of one."""
    return (named := re.match(r"# (\w+\.(py|yaml))\b", block)) and named[1]


def steps(page):
    """What is run of a page, in order: seqrec's commands and variables, and whole Python blocks."""
    found = []
    for language, block in fenced(page, "console|sh|python"):
        if language != "python":
            found += [("sh", line) for line in commands(language, block) if line.startswith(OURS)]
        elif not file_of(block):
            found.append((language, block))
    return [(language, step) for language, step in found if not any(sign in step for sign in ONLY_PARSED)]


def shorten_training(monkeypatch):
    parse = Config.parse

    def shortened(stage):
        first = {"pretrain": shortened(stage["pretrain"])} if stage.get("pretrain") else {}
        return stage | first | {"train": stage.get("train", {}) | {"epochs": EPOCHS}}

    monkeypatch.setattr(Config, "parse", staticmethod(lambda values: parse(shortened(values))))


@pytest.fixture(scope="module")
def after_the_first_run(shop_log, rated_log, tmp_path_factory):
    """A checkout with the files that the pages mention, and the run that they share."""
    folder = tmp_path_factory.mktemp("manual")
    for shipped in ("cluster", "jobs"):
        shutil.copytree(ROOT / shipped, folder / shipped)
    shutil.copy(shop_log, folder / "events.csv")
    pyarrow.csv.write_csv(rated_log[:800], folder / "ratings.csv")
    pyarrow.csv.write_csv(rated_log[:5].select(["user", "item"]), folder / "pairs.csv")
    products = "".join(f"{product},{aisle[0]}\n" for aisle in AISLES for product in aisle)
    (folder / "products.csv").write_text(f"product,category\n{products}")
    with pytest.MonkeyPatch.context() as monkeypatch:
        shorten_training(monkeypatch)
        seqrec.run(folder / "events.csv", folder / "runs/shop")
    return folder


@pytest.fixture
def shell(after_the_first_run, tmp_path, monkeypatch):
    """Runs seqrec's commands in this process, in a copy of that checkout."""
    monkeypatch.chdir(shutil.copytree(after_the_first_run, tmp_path / "checkout"))
    shorten_training(monkeypatch)
    logger = logging.getLogger("seqrec")
    for name in ("handlers", "level", "propagate"):
        monkeypatch.setattr(logger, name, getattr(logger, name))

    def run(line):
        words = shlex.split(line, comments=True)
        if words[0] == "export":
            monkeypatch.setenv(*words[1].split("="))
            return
        monkeypatch.setattr(sys, "argv", words)
        with pytest.raises(SystemExit) as ended:
            cli.main()
        assert ended.value.code == 0, line

    return run


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.ray] if page.stem == "tuning" else [])
        for page in MANUAL
        if steps(page)
    ],
)
def test_the_examples_run(page, shell):
    for _, block in fenced(page, "python|yaml"):
        if name := file_of(block):
            with Path(name).open("a") as file:
                file.write(block)
    names = {"history": ["Tent", "Sleeping bag"]}
    for language, step in steps(page):
        if language == "python":
            exec(step, names)
        else:
            shell(step)


def test_every_command_parses():
    pages = [*MANUAL, ROOT / "CHANGELOG.md"]
    script = "\n".join(
        line for page in pages for block in fenced(page, "console|sh") for line in commands(*block)
    )
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    lines = re.findall(r"(?:^|python -m )seqrec (.*)", script, re.MULTILINE)
    assert len(lines) > 40
    root = typer.main.get_command(cli.app)
    for line in lines:
        command, words = root, shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(line, words)


def test_every_example_is_fenced_in_a_language_that_is_checked():
    for page in MANUAL:
        languages = {language for language, _ in fenced(page, r"\w*")}
        assert languages <= {"console", "sh", "python", "yaml", "text"}, page.name
        assert "\n\n    " not in prose(page), f"{page.name} has an indented block"


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(page):
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / (file or page.name)).resolve(), anchor) for file, anchor in found]


def test_no_link_is_broken():
    for page in [*DOCS.glob("*.md"), *ROOT.glob("*.md")]:
        for target, anchor in links(page):
            assert target.exists(), f"{page.name} links to {target}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {target.name}#{anchor}"


def test_the_readme_links_every_page():
    assert set(DOCS.resolve().glob("*.md")) <= {target for target, _ in links(ROOT / "README.md")}


def test_the_pages_that_the_source_names_exist():
    patterns = ("seqrec/**/*.py", "benchmarks/*.py", "scripts/*.*", "cluster/*.yaml", "jobs/*.yaml")
    files = [file for pattern in patterns for file in ROOT.glob(pattern)]
    named = {page for file in files for page in re.findall(r"docs/[\w-]+\.md", file.read_text())}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_the_files_that_the_manual_names_exist():
    text = "".join(page.read_text() for page in MANUAL)
    named = set(re.findall(r"(?<![\w/])(?:seqrec|tests|scripts|cluster|jobs)/[\w/-]+\.(?:py|yaml|sh)", text))
    assert named
    assert [file for file in named if not (ROOT / file).exists()] == []


def test_the_options_and_settings_in_the_prose_are_in_the_reference():
    known = set(re.findall(r"[\w-]+", (DOCS / "reference.md").read_text()))
    code = re.findall(r"`((?:--|seqrec |train\.|model\.)[^`]+)`", "".join(map(prose, MANUAL)))
    named = set(re.findall(r"--[a-z-]+|(?<=train\.)\w+|(?<=model\.)\w+", " ".join(code)))
    assert len(named) > 50
    assert named - known <= {"--help", "--install-completion", "--runtime-env", "onnx"}  # none is ours


def test_every_recipe_is_described():
    page = (DOCS / "models.md").read_text()
    assert [name for name in recipe_names() if f"`{name}`" not in page] == []


def test_the_manual_stays_short():
    assert sum(len(page.read_text().split()) for page in MANUAL) <= MOST_WORDS
