import pytest

import seqrec
from seqrec import SeqrecError
from seqrec.recipes import load_config
from seqrec.training import choosing
from seqrec.training.adapting import adapted
from seqrec.training.models import facts_of
from tests.helpers import as_log, random_lists

OPEN = ["ownitems", "itemknn", "sessionknn", "ease"]


def habits(folder, validation, test):
    """Each user had a favourite three times and then another item. The held-out events repeat these."""
    lists = [[a, a, a, b + 30] for a, b in random_lists(60, 30, 2, 2)]
    return seqrec.prepare(as_log([[*items, items[validation], items[test]] for items in lists]), folder)


def test_each_setting_moves_until_the_score_falls():
    met = []

    def score(a, b, c):
        met.append((a, b, c))
        return -abs(a - b) / 2 - abs(b - 1)

    options = dict.fromkeys("abc", (0, 1, 2, 3, 4, 5))
    assert choosing.climb(score, {"a": 3, "b": 4, "c": 2.5}, options) == {"a": 1, "b": 1, "c": 2.5}
    assert len(set(met)) < 30


def test_validation_decides_and_the_test_part_has_no_say(tmp_path):
    decays = {
        (validation, test): adapted(
            load_config("ownitems", {}), habits(tmp_path / f"{validation}{test}", validation, test)
        ).model.decay
        for validation in (0, 3)
        for test in (0, 3)
    }
    assert decays[3, 0] == decays[3, 3] < decays[0, 0] == decays[0, 3]


def test_a_given_setting_stays_and_the_run_records_the_rest(tmp_path):
    dataset = habits(tmp_path / "data", 3, 3)
    for _ in range(2):  # the same command finds its run again
        run = seqrec.train(dataset, tmp_path / "run", model="ownitems", settings={"model.popularity": 0.02})
    stored = load_config(run.path / "config.yaml", {})
    assert (stored.adapt, stored.model.popularity, stored.model) == ([], 0.02, run.bundle.description.model)
    assert run.metrics["validation"]["all"]["mrr@5"] == 1


@pytest.mark.parametrize("recipe", OPEN)
def test_a_choice_that_reused_a_fit_scores_as_a_fresh_one(recipe, shop):
    config, users = load_config(recipe, {}), choosing.sample_of(shop, "validation", 1000)
    tried, facts = config.model.tried, facts_of(config, shop)
    assert choosing.open_settings(config, users).keys() == tried.keys() and len(config.adapt) == len(tried)
    assert all(getattr(config.model, name) in values for name, values in tried.items())
    found = choosing.choose(config, shop, facts, users)
    settled = load_config(recipe, {"model": found.values})
    assert choosing.choose(settled, shop, facts, users).scores == found.scores


def test_a_log_with_nothing_to_validate_on_is_refused_as_for_any_recipe(tmp_path):
    with pytest.raises(SeqrecError, match="three events"):
        seqrec.run(as_log(random_lists(9, 9, 2, 2)), tmp_path, model="itemknn")
