import re
import shlex
import shutil
from functools import partial
from pathlib import Path

import pyarrow.csv
import typer
import yaml

import seqrec
from seqrec import cli
from seqrec.recipes import load_config, recipe_names
from tests.helpers import QUICK

DOCS = Path(__file__).parents[1] / "docs"
PAGES = [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_python_examples_run(shop_log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(shop_log, "events.csv")
    for example in blocks("python.md", "python"):
        exec(example, {})
    assert (tmp_path / "lists.parquet").exists()


def test_the_s2pnm_example_runs(rated_log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyarrow.csv.write_csv(rated_log[:800], "ratings.csv")
    names = {}
    exec(blocks("s2pnm.md", "python")[0], names)
    assert names["run"].metrics["protocol"]["task"] == "rating"


def test_the_example_recipe_loads(tmp_path):
    (tmp_path / "mine.yaml").write_text(blocks("configuration.md", "yaml")[0])
    config = load_config(tmp_path / "mine.yaml", {})
    assert (config.recipe, config.model.dim, config.objectives.future.horizon) == ("mine", 128, 3)


def test_every_recipe_and_default_is_documented():
    page = (DOCS / "configuration.md").read_text()
    pages = "".join(path.read_text() for path in DOCS.glob("*.md"))
    assert [name for name in recipe_names() if f"| `{name}`" not in pages] == []
    documented = {
        key: yaml.safe_load(value) for key, value in re.findall(r"\| `(\w+\.[\w.]+)` \| (\S+) \|", page)
    }
    config = load_config("sasrec+uf", {})
    groups = {"model": config.model, "train": config.train, "objectives.future": config.objectives.future}
    actual = {
        f"{name}.{key}": value for name, group in groups.items() for key, value in group if key != "kind"
    }
    assert documented == actual


def test_the_readmes_example_runs(shop_log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(shop_log, "events.csv")
    monkeypatch.setattr(seqrec, "fit", partial(seqrec.fit, settings=QUICK))
    exec(blocks("../README.md", "python")[0], names := {})
    assert names["model"].metrics["model"] == "best"


def test_the_readme_links_every_page_and_no_link_is_broken():
    reached = set()
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / (file or page.name)).resolve()
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in ["", *anchors], f"{page.name} links to {file}#{anchor}"
            reached |= {target} if page.name == "README.md" else set()
    assert set(DOCS.resolve().glob("*.md")) <= reached


def test_every_documented_command_is_one_that_parses():
    text = "\n".join(page.read_text().replace("\\\n", " ") for page in PAGES)
    lines = re.findall(r"^ {4}(?:.* -m )?seqrec ([^&\n]*)", text, re.MULTILINE)
    assert len(lines) > 40
    root = typer.main.get_command(cli.app)
    for line in lines:
        command, words = root, shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(line, words)
