import re
import shutil
from pathlib import Path

import pyarrow.csv
import yaml

from seqrec.recipes import load_config, recipe_names

DOCS = Path(__file__).parents[1] / "docs"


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
    config = load_config("ufrec", {})
    groups = {"model": config.model, "train": config.train, "objectives.future": config.objectives.future}
    actual = {
        f"{name}.{key}": value for name, group in groups.items() for key, value in group if key != "kind"
    }
    assert documented == actual
