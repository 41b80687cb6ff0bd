import re
import shutil
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqrec
from seqrec.report import charts, yardsticks
from seqrec.report.effects import effects_of
from seqrec.report.scores import outcomes_of
from seqrec.report.verdict import verdict_of
from seqrec.storage.lease import leased
from seqrec.training.trial import Outcome
from seqrec.tuning.grid import load_grid
from seqrec.tuning.options import SearchOptions
from seqrec.tuning.search import Search
from tests.helpers import QUICK, as_log, random_lists

MARKUP = '<img src=x onerror="document.title=1"></svg><script>document.title=2</script>&amp;{{7*7}}'
RECIPE = "<b>mine&lt;"


def page_of(run):
    return (run.path / "report.html").read_text(encoding="utf-8")


def verdict(run):
    return verdict_of(run, outcomes_of(run))


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Of a recipe, users, items and titles that are all named in markup. Its trials' scores are made up."""
    folder, lists = tmp_path_factory.mktemp("markup"), random_lists(40, 12, 5, 9)
    log = pa.Table.from_pylist(
        [{"user": f"<i>{u}", "item": f"<u>{i}"} for u, items in enumerate(lists) for i in items]
    )
    titles = pa.Table.from_pylist([{"item": f"<u>{i}", "title": MARKUP + "W" * 50 * i} for i in range(12)])
    dataset = seqrec.prepare(log, folder / "data", items=titles)
    (recipe := folder / f"{RECIPE}.yaml").write_text("extends: ufrec")
    grid = {"model": ["ufrec", str(recipe)], "objectives.future.horizon": [2, 3, 4]}
    with leased(folder / "sweep") as lease:
        search = Search(load_grid(grid, "ufrec", QUICK, None), dataset, lease.folder, lease, SearchOptions())
        for trial in search.ledger.trials:
            score = trial.config.objectives.future.horizon / 10 + (trial.config.recipe == RECIPE) / 20
            search.ledger.record(
                trial.number, Outcome(status="finished", scopes={"unseen": {"ndcg@10": score}}), lease
            )
    return seqrec.tune(dataset, folder / "sweep", grid, model="ufrec", settings=QUICK)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium")
    with playwright.sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield driver.chromium.launch(executable_path=chromium, args=flags)


def test_in_chromium_markup_stays_text_and_nothing_is_fetched(browser, sweep, rated_run):
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    for run, shown in ((rated_run, "#atoms li"), (sweep, "#sweep polyline")):
        page.goto((run.path / "report.html").as_uri())
        assert page.locator(shown).count() > 1
        assert page.locator("script, img, a, iframe").count() == 0
        for width in (1100, 380):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        boxes = page.eval_on_selector_all("polyline", "lines => lines.map(line => line.getBBox().width)")
        assert min(boxes) > 100
    assert (len(requests), complaints) == (2, [])
    assert page.title() == f"sweep: {RECIPE} · seqrec"
    assert page.inner_text("#verdict h2").startswith(RECIPE)
    assert {MARKUP in text for text in page.locator("#samples li").all_inner_texts()} == {True}
    assert page.locator("#samples tr:nth-child(2) th").inner_text().startswith("<i>")
    assert RECIPE in page.locator("#sweep svg title").all_text_contents()


def test_a_runs_page_has_its_figures(shop_run):
    page = page_of(shop_run)
    assert f"<h2>{verdict(shop_run).headline}.</h2>" in page and "transitions, the strongest of" in page
    for scope in ("all", "unseen"):
        assert f"<b>{shop_run.metrics['test'][scope]['hr@20']:.4f}</b>" in page
        assert f"{shop_run.metrics['coverage'][scope]['share']:.1%}" in page
    headings = set(re.findall("<h3>(.*?)</h3>", page))
    assert headings > {"Training loss", "By history length", "By item popularity"}
    assert all(item in page for item in shop_run.samples()[0][2])
    assert "Bot-like users" in page
    assert str(shop_run.path) not in page


def test_the_rating_yardsticks_equal_a_plain_calculation(rated_run, rated_log):
    dataset, rows = rated_run.dataset, sorted(rated_log.to_pylist(), key=lambda row: row["time"])
    split = dataset.manifest.split
    training, earlier = rows[: split.train_events], rows[: -split.test_events]
    mean = np.mean([row["rating"] for row in training])

    def damped(gaps):
        return sum(gaps) / (len(gaps) + yardsticks.DAMPING)

    items = {
        item: mean + damped([row["rating"] - mean for row in training if row["item"] == item])
        for item in {row["item"] for row in rows}
    }
    errors = []
    for row in rows[len(earlier) :]:
        leaning = damped([r["rating"] - items[r["item"]] for r in earlier if r["user"] == row["user"]])
        errors.append(row["rating"] - np.clip([items[row["item"]], items[row["item"]] + leaning], 1, 5))
    found = [contest.theirs.mean for contest in verdict(rated_run).contests]
    assert found == pytest.approx(np.sqrt(np.square(errors).mean(0)))


def test_a_log_of_one_user_has_a_report(tmp_path):
    page = page_of(seqrec.run(as_log([[1, 2, 3, 4, 5]]), tmp_path, settings=QUICK | {"train.epochs": 1}))
    assert "is not clearly different from" in page
    assert not re.search(r"\b(nan|inf)\b", page)


def test_a_sweep_stands_for_its_winner(sweep):
    assert page_of(sweep) == page_of(sweep.best)
    assert all(f"<h3>{title}</h3>" in page_of(sweep) for title in ("Effect of K", "Entropy", "Confidence ω"))
    assert seqrec.compare(sweep.path, sweep.best).rows[0]["difference"] == 0


def test_an_effect_holds_the_other_settings_still():
    trials = [(64, 32, 0.9), (128, 32, 0.8), (256, 32, 0.85), (64, 64, 0.7), (64, 128, None)]
    rows = [
        {"trial": 0, "model.atoms": atoms, "model.gru": gru, "seed": seed, "status": "finished"}
        | {"validation_rmse": rmse and rmse + seed / 50, "best": gru == 64 and not seed, "error": None}
        for atoms, gru, rmse in trials
        for seed in (0, 1)
    ]
    found = effects_of(pa.Table.from_pylist(rows))
    atoms, gru = found.charts
    assert (atoms.labels, atoms.caption) == (["64", "128", "256"], "The line has GRU size = 32.")
    assert [score for _, score in atoms.line] == pytest.approx([0.91, 0.81, 0.86])
    assert (gru.labels, gru.chosen, found.leaders[0]["score"]) == (["32", "64"], (1, 0.7), 0.7)


@given(st.lists(st.floats(-(2.0**100), 2.0**100, width=32), min_size=1, max_size=30))
def test_any_curve_stays_inside_its_frame(values):
    chart = charts.Chart("", "", list(enumerate(values, 1)))
    assert 2 <= len(chart.y_ticks) <= 7
    for x, y in chart.placed(chart.line):
        assert charts.LEFT <= x <= charts.RIGHT and charts.TOP <= y <= charts.BOTTOM


@pytest.mark.parametrize("stop", [OSError("disk full"), KeyboardInterrupt()])
def test_a_failed_report_loses_nothing_and_the_same_command_writes_it(
    stop, shop, tmp_path, monkeypatch, caplog
):
    def fail(*arguments):
        raise stop

    with monkeypatch.context() as patched, suppress(KeyboardInterrupt):
        patched.setattr("seqrec.report.page.verdict_of", fail)
        seqrec.train(shop, tmp_path, model="popular")
    assert ("disk full" in caplog.text) == isinstance(stop, OSError)
    assert not (tmp_path / "report.html").exists()
    written = (tmp_path / "metrics.json").stat().st_mtime_ns
    page = page_of(run := seqrec.train(shop, tmp_path, model="popular"))
    assert (tmp_path / "metrics.json").stat().st_mtime_ns == written

    (tmp_path / "report.html").write_text("edited")
    assert page_of(seqrec.train(shop, tmp_path, model="popular")) == "edited"
    assert seqrec.write_report(run).read_text(encoding="utf-8") == page


def test_the_command_writes_the_page_without_ray_or_duckdb(shop, tmp_path):
    run = seqrec.train(shop, tmp_path, model="popular", report=False)
    assert not (tmp_path / "report.html").exists()
    command = [sys.executable, "-X", "importtime", "-m", "seqrec", "report", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "jinja2" in done.stderr and not re.search(r"\| +(ray|duckdb)$", done.stderr, re.MULTILINE)
    assert "not trained in epochs" in page_of(run)
