import gzip
import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from scipy import stats

import seqrec
from seqrec.errors import SeqrecError
from seqrec.recipes import load_config
from seqrec.report.scores import outcomes_of
from seqrec.reproduction import published, running
from seqrec.reproduction.sources import SOURCES
from seqrec.storage import lease
from seqrec.training.journal import Journal
from tests.helpers import QUICK, random_lists
from tests.servers import ROOT, Cluster, Command, set_options

LISTS = [
    [(items[0] + step) % 60 if step % 3 else item for step, item in enumerate(items)]
    for items in random_lists(90, 60, 5, 12)
]
# Two seeds make a wide interval. With these settings it still lies above the paper's figures.
PINNED = QUICK | {"model.dropout": 0.5, "train.learning_rate": 0.006, "train.weight_decay": 0.1}
PINNED |= {"train.epsilon": 1e-8, "train.average": 0.15, "objectives.future.temperature": 3}
UFREC = {"studies": "ablation", "datasets": "yelp", "models": "ufrec", "seeds": 2, "settings": PINNED}
ONE_RUN = UFREC | {"studies": "lengths", "seeds": 1}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())


def rows(result, **wanted):
    return [row for row in result.figures.to_pylist() if wanted.items() <= row.items()]


def metrics(out, run):
    return json.loads((out / run / "metrics.json").read_text())


def made(out):
    return {path.parent: path.stat().st_mtime_ns for path in out.glob("runs/*/*/metrics.json")}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Synthetic logs in the formats of Yelp's sequences, the Netflix Prize and Amazon's ratings."""
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    write(folder / "ufrec/yelp.txt", "".join(f"{u} {i}\n" for u, items in enumerate(LISTS) for i in items))
    days = np.datetime64("2004-01-01") + np.arange(600).astype("timedelta64[D]")
    for movie in range(1, 21):
        lines = (f"{u},{rng.integers(1, 6)},{rng.choice(days)}\n" for u in rng.choice(60, 25, replace=False))
        write(folder / f"netflix/training_set/mv_{movie:07}.txt", f"{movie}:\n{''.join(lines)}")
    lines = (
        f"A{u},B{i},5.0,{10**9 + t * 86400}\n" for u, items in enumerate(LISTS) for t, i in enumerate(items)
    )
    write(folder / "ratings/ratings_Baby.csv", "".join(lines))
    return folder


@pytest.fixture(scope="module")
def ablated(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("ablated")
    return out, seqrec.reproduce("ufrec", data, out, **UFREC)


def test_the_quoted_figures_give_the_papers_own_improvements_and_show_the_impossible_rows():
    table = yaml.safe_load(Path(published.__file__).with_name("ufrec.yaml").read_text())["tables"][
        "comparison"
    ]
    improvements = {
        "yelp": [8.84, 8.12, 10.88, 9.41],
        "sports": [6.26, 5.33, 8.57, 7.00],
        "beauty": [7.03, 5.52, 6.62, 3.54],
        "office": [5.74, 5.11, 3.82, 5.43],
    }
    for name, stated in improvements.items():
        *others, ufrec = table[name].values()
        assert (ufrec / np.max(others, 0) - 1) * 100 == pytest.approx(stated, abs=0.02)

    def doubtful(name, method, metric="ndcg@10"):
        return published.quoted("ufrec", "comparison", name, method, "all", metric).doubtful

    assert doubtful("beauty", "Caser") and all(doubtful("office", m) for m in ("CoSeRec", "LRD", "FENRec"))
    assert not doubtful("beauty", "Caser", "hr@10") and not any(doubtful(n, "UFRec") for n in improvements)


@pytest.mark.parametrize(("paper", "absent"), [("ufrec", "Office"), ("s2pnm", "MovieTweetings")])
def test_a_plan_of_everything_trains_nothing(paper, absent, data, tmp_path, capsys, caplog):
    result = seqrec.reproduce(paper, data, tmp_path, plan=True)
    runs = {(row["dataset"], row["recipe"]): row["runs"] for row in result.plan.to_pylist()}
    printed = capsys.readouterr().out
    assert f"{sum(runs.values())} run(s) to make: about" in printed and absent in caplog.text
    assert min(result.plan["seconds"].to_pylist()) > 0 and not (tmp_path / "runs").exists()
    if paper == "ufrec":  # itself, five ablations, and 3 + 5 + 5 other values of K, τ and λ
        assert runs["yelp", "ufrec"] == 3 * 19 and ("yelp", "lrd") not in runs
        assert "lrd, which needs text and attributes and times" in printed
    else:  # four settings, and the winner's two other seeds
        assert runs["netflix", "mrma"] == runs["baby", "rum"] == 6


def test_figures_are_the_runs_own_beside_the_papers(ablated):
    out, result = ablated
    whole, part = (rows(result, method=name, metric="ndcg@20")[0] for name in ("UFRec", "Without L_FC"))
    usual = load_config("ufrec", {}).objectives.future.contrast
    for row, contrast, theirs in ((whole, usual, 0.0535), (part, 0, 0.0516)):
        assert row["by_seed"] == pytest.approx(
            [metrics(out, r)["test"]["all"]["ndcg@20"] for r in row["runs"]]
        )
        assert row["low"] < row["value"] == pytest.approx(np.mean(row["by_seed"])) and row["seeds"] == [0, 1]
        assert (row["published"], row["difference"]) == (theirs, pytest.approx(row["value"] / theirs - 1))
        assert row["verdict"] == "above" and row["low"] > theirs
        config = yaml.safe_load((out / row["runs"][1] / "config.yaml").read_text())
        assert (config["objectives"]["future"]["contrast"], config["seed"]) == (contrast, 1)
    assert part["change"] == pytest.approx(part["value"] / whole["value"] - 1) and whole["change"] is None
    page = result.page.read_text()
    assert f"| {whole['value']:.4f} ±" in page and f"0.0535 ▲{whole['difference']:+.1%}" in page
    assert "This is not the paper's data" in page and "A trial, not the recipes as shipped" in page
    assert "trial" in result.page.name and json.loads(whole["settings"]) == PINNED


def test_calls_share_their_runs_and_add_up_on_the_page(ablated, data, tmp_path):
    out = shutil.copytree(ablated[0], tmp_path / "moved")
    before = made(out)
    chosen = {"studies": "guidance,horizon,lengths", "models": ["ufrec", "fenrec"], "seeds": None, "seed": 1}
    result = seqrec.reproduce("ufrec", data, out, **UFREC | chosen)
    assert before.items() < made(out).items() and len(made(out)) == 8 + 6  # two variants, three K, FENRec

    assert {row["part"] for row in rows(result, study="horizon")} == {"validation"}
    (row,) = rows(result, method="K = 3", metric="ndcg@20")
    assert row["value"] == pytest.approx(metrics(out, row["runs"][0])["validation"]["all"]["ndcg@20"])

    lengths, tests = np.array([len(items) for items in LISTS]), rows(result, study="lengths", method="UFRec")
    groups = [row for row in tests if row["metric"] == "ndcg@20"]
    assert [row["users"] for row in groups] == np.histogram(lengths, [5, 6, 9, 99])[0].tolist()
    runs = (rows(result, study="lengths", method=name)[0]["runs"][0] for name in ("UFRec", "FENRec"))
    new, old = (outcomes_of(seqrec.load(out / run)).by("history", [4, 5, 8]).values() for run in runs)
    p = [
        stats.ttest_rel(a.per_user("all", "ndcg@20"), b.per_user("all", "ndcg@20")).pvalue
        for a, b in zip(new, old, strict=True)
    ]
    assert min(row["p"] for row in groups) == pytest.approx(min(3 * min(p), 1))

    stored = pq.read_table(result.page.with_suffix(".parquet")).to_pylist()
    seeds = {row["method"]: row["seeds"] for row in stored if row["study"] in ("ablation", "comparison")}
    assert (seeds["Without L_FS"], seeds["FENRec"], seeds["Caser"]) == ([0, 1], [1], [])
    assert all(text in result.page.read_text() for text in ("## Ablations", "LLM-ESR: needs text", "†"))


def test_a_run_of_an_earlier_seqrec_is_kept_and_the_page_says_so(ablated, data, tmp_path):
    out = shutil.copytree(ablated[0], tmp_path / "older")
    for run in made(out):
        config = yaml.safe_load((run / "config.yaml").read_text())
        del config["train"]["decay_epochs"]
        config["provenance"]["versions"]["seqrec"] = "0.0.1"
        (run / "config.yaml").write_text(yaml.safe_dump(config))
        run.rename(f"{run}0")
    assert seqrec.reproduce("ufrec", data, out, **UFREC, plan=True).plan["finished"].to_pylist() == [8]
    page = seqrec.reproduce("ufrec", data, out, **UFREC, train=False).page
    assert "They were trained by seqrec 0.0.1." in page.read_text()


def test_a_stopped_run_resumes_to_the_same_figures(ablated, data, tmp_path, monkeypatch):
    save = Journal.save

    def stop(*arguments, **named):
        save(*arguments, **named)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "save", stop)
        seqrec.reproduce("ufrec", data, tmp_path, **ONE_RUN)
    assert not made(tmp_path)
    assert rows(seqrec.reproduce("ufrec", data, tmp_path, **ONE_RUN, train=False))[0]["note"] == "not run"
    (run,) = rows(seqrec.reproduce("ufrec", data, tmp_path, **ONE_RUN))[0]["runs"]
    assert metrics(tmp_path, run)["resumed_from_step"] > 0
    assert metrics(tmp_path, run)["test"] == metrics(ablated[0], run)["test"]


def test_a_failed_run_loses_no_other_and_is_tried_again(data, tmp_path, monkeypatch):
    call, options = running.WholeRun.__call__, ONE_RUN | {"studies": "comparison", "models": "ufrec,gru4rec"}

    def fail(job, *arguments):
        if job.config.recipe == "ufrec":
            raise RuntimeError("<b>no | luck</b>")
        return call(job, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(running.WholeRun, "__call__", fail)
        result = seqrec.reproduce("ufrec", data, tmp_path, **options)
    assert [row["value"] is None for row in rows(result, metric="hr@10")] == [True, False]
    assert len(result.failures) == 1 and r"\<b\>no \| luck" in result.page.read_text()
    result = seqrec.reproduce("ufrec", data, tmp_path, **options)
    assert not result.failures and len(made(tmp_path)) == 2 and "luck" not in result.page.read_text()


def test_a_run_that_another_command_holds_is_put_off(ablated, data, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "PULSE_SECONDS", 0.05)
    first, second = (tmp_path / run for run in rows(ablated[1], method="UFRec")[0]["runs"])
    options = ONE_RUN | {"seeds": 2}
    seqrec.reproduce("ufrec", data, tmp_path, **options, plan=True)
    other = threading.Thread(target=seqrec.reproduce, args=("ufrec", data, tmp_path), kwargs=options)
    with lease.leased(first):
        other.start()
        while other.is_alive() and second not in made(tmp_path):
            other.join(0.05)
        assert list(made(tmp_path)) == [second]
    other.join()
    assert made(tmp_path).keys() == {first, second}


def test_netflix_and_baby_with_settings_chosen_on_validation(data, tmp_path):
    options = {"studies": "comparison", "models": "svdpp,popular", "settings": {"train.epochs": 2}}
    result = seqrec.reproduce("s2pnm", data, tmp_path, seeds=2, **options)
    (row,) = rows(result, dataset="netflix", part="test", scope="frozen")
    assert (row["published"], row["second_hand"], row["seeds"]) == (0.89267, True, [0, 1])
    tried = {run: metrics(tmp_path, run) for run in made(tmp_path) if run.match("netflix-*/*-seed0-*")}
    winner = min(tried, key=lambda run: tried[run]["validation"]["frozen"]["rmse"])
    assert len(tried) == 4 and tmp_path / row["runs"][0] == winner
    assert row["by_seed"][0] == pytest.approx(tried[winner]["test"]["frozen"]["rmse"])
    assert len(made(tmp_path)) == 5 + 5 + 2 and "0.8927‡" in result.page.read_text()

    (row,) = rows(result, dataset="baby", method="Popularity", metric="hr@5")
    assert (row["users"], row["scope"]) == (sum(len(items) >= 10 for items in LISTS), "unseen")


def test_best_is_settled_for_the_data_and_found_again(data, tmp_path):
    options = ONE_RUN | {"studies": "later", "models": "best,best+text", "settings": {"train.epochs": 1}}
    ids, text = rows(seqrec.reproduce("ufrec", data, tmp_path, **options), scope="unseen", metric="hr@10")
    config = yaml.safe_load((tmp_path / ids["runs"][0] / "config.yaml").read_text())
    assert (config["adapt"], config["model"]["text"], text["note"]) == ([], None, "needs text")
    assert seqrec.reproduce("ufrec", data, tmp_path, **options, plan=True).plan["finished"].to_pylist() == [1]


def test_a_method_that_is_told_the_time_is_marked(data, tmp_path):
    options = {"studies": "comparison", "models": "timesvdpp", "settings": {"train.epochs": 1}}
    page = seqrec.reproduce("s2pnm", data, tmp_path, seeds=1, **options).page.read_text()
    assert "- TimeSVD++: the model is told the time" in page


def test_a_header_on_amazons_ratings_decides_the_columns(data, tmp_path):
    lines = (line.split(",") for line in (data / "ratings/ratings_Baby.csv").read_text().splitlines())
    swapped = "".join(f"{item},{user},{rating},{time}\r\n" for user, item, rating, time in lines)
    write(tmp_path / "ratings_Baby.csv", f"item,user,rating,timestamp\r\n{swapped}")
    (baby,) = (source for source in SOURCES["s2pnm"] if source.name == "baby")
    plain, headed = (baby.prepare(*baby.find(folder), tmp_path / folder.name) for folder in (data, tmp_path))
    assert plain.hash == headed.hash


def test_a_dataset_from_seqrec_data_is_split_anew(tmp_path):
    reviews = (
        {
            "reviewerID": f"A{u}",
            "asin": f"0{i}",
            "overall": 4.0,
            "unixReviewTime": 10**9 + (u + t // 2) * 86400,
        }
        for u, items in enumerate(LISTS)
        for t, i in enumerate(items)
    )
    log = tmp_path / "cache/amazon2014-Beauty/reviews_Beauty_5.json.gz"
    write(log, "".join(f"{json.dumps(review)}\n" for review in reviews))
    described = [{"item": f"0{i}", "title": f"t{i}", "brand": f"b{i % 3}", "tags": "x|y"} for i in range(50)]
    items = pa.Table.from_pylist(described)
    seqrec.prepare_public(
        "amazon2014-Beauty", tmp_path / "data/amazon2014-Beauty", downloads=tmp_path / "cache", items=items
    )
    (beauty,) = (source for source in SOURCES["ufrec"] if source.name == "beauty")
    again = beauty.prepare(*beauty.find(tmp_path / "data"), tmp_path / "again")
    direct = seqrec.prepare(log, tmp_path / "direct", items=items, split="leave-one-out", ties="ordered")
    assert again.hash == direct.hash
    assert beauty.find(tmp_path / "cache") == (log, {})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"paper": "bert"}, "unknown paper 'bert': choose ufrec or s2pnm"),
        ({"studies": "ablations"}, "unknown study 'ablations': choose comparison"),
        ({"datasets": "netflix"}, "unknown data set 'netflix'"),
        ({"studies": "ablation", "models": "caser"}, "none of these studies"),
        ({"datasets": "office"}, "has none of: Office"),
        ({"data": "nowhere"}, "there is no folder"),
        (
            {"settings": {"train.epoch": 1}, "models": "caser"},
            "no chosen model has the setting 'train.epoch'",
        ),
        ({"settings": {"model.dim": 7}}, "does not suit ufrec.*multiple of heads"),
        ({"settings": {"seed": 1}}, "cannot change the seed"),
        ({"seeds": 2, "seed": [1]}, "not both"),
        ({"concurrent_runs": 2}, "add --workers 1"),
        ({"out": "."}, "not a reproduction's folder"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(options, message, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "ufrec.md", "mine")
    with pytest.raises(SeqrecError, match=message):
        seqrec.reproduce(**{"paper": "ufrec", "data": data, "out": "out"} | options)
    assert [path.name for path in tmp_path.iterdir()] == ["ufrec.md"]


@pytest.mark.ray
def test_on_ray_and_in_s3_the_figures_are_the_same_and_a_failure_is_alone(ablated, data, s3, s3_server):
    s3_server.put(f"{s3}/data/yelp.txt", (data / "ufrec/yelp.txt").read_bytes())
    words = "reproduce", "ufrec", f"--data={s3}/data", f"--out={s3}/out", "--dataset=yelp", "--seeds=2"
    # Only the second recipe has this setting, and it diverges.
    settings = PINNED | {"objectives.same_target.weight": "1.0e+300"}
    chosen = "--study=comparison", "--model=ufrec,duorec", "--workers=1"
    with Command.seqrec(*words, *chosen, *set_options(settings)) as command:
        output = command.ends(status=1)
    assert output.index("4 run(s) to make") < output.index("on Ray") and "Traceback" not in output
    assert "2 run(s) failed" in output and "not finite" in output
    objects = s3_server.objects(s3)
    (figures,) = (content for name, content in objects.items() if "out/ufrec-" in name and "parquet" in name)
    stored = [
        row for row in pq.read_table(pa.BufferReader(figures)).to_pylist() if row["study"] == "ablation"
    ]
    assert [row["by_seed"] for row in stored[:2]] == [r["by_seed"] for r in rows(ablated[1], method="UFRec")]
    assert not any(".lease" in name or "checkpoints" in name for name in objects)


@pytest.mark.ray
@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_submitted_job_makes_runs_on_two_workers(data, s3, s3_server, tmp_path):
    shutil.copytree(ROOT / "seqrec", tmp_path / "seqrec")
    s3_server.put(f"{s3}/data/yelp.txt", (data / "ufrec/yelp.txt").read_bytes())
    words = "reproduce", "ufrec", f"--data={s3}/data", f"--out={s3}/out", "--study=lengths", "--model=ufrec"
    with Cluster(s3_server.environment) as cluster:
        cluster.have_nodes(2)
        with cluster.submit(tmp_path, *words, "--seeds=1", "--workers=2", *set_options(QUICK)) as job:
            assert "Users by their number of events" in job.ends(seconds=400)
    (run,) = (json.loads(text) for name, text in s3_server.objects(s3).items() if "metrics.json" in name)
    assert (run["runtime"], run["workers"]) == ("ray", 2)
