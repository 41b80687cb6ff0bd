import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from seqrec.evaluation.outcomes import Outcomes
from seqrec.evaluation.statistics import Estimate, difference, estimate, holm


@given(users=st.integers(5, 400), shift=st.floats(-1, 1), seed=st.integers(0, 99))
def test_one_seed_each_is_scipys_paired_test(users, shift, seed):
    old, new = np.random.default_rng(seed).exponential(size=(2, users)) + np.array([[0], [shift]])
    ours, theirs = difference([new], [old], 0.01), stats.ttest_rel(new, old)
    assert ours.p == pytest.approx(theirs.pvalue, rel=1e-9)
    assert (ours.low, ours.high) == pytest.approx(theirs.confidence_interval(0.99))
    alone = estimate([new])
    assert (alone.low, alone.high) == pytest.approx(stats.ttest_1samp(new, 0).confidence_interval())


@given(seeds=st.tuples(st.integers(3, 5), st.integers(3, 5)), seed=st.integers(0, 99))
def test_where_only_seeds_differ_it_is_scipys_welch_test(seeds, seed):
    rng = np.random.default_rng(seed)
    users, (new, old) = rng.random(50), (rng.normal(size=(count, 1)) for count in seeds)
    expected = stats.ttest_ind(new[:, 0], old[:, 0], equal_var=False)
    assert difference(list(new + users), list(old + users)).p == pytest.approx(expected.pvalue, rel=1e-6)


@given(seeds=st.integers(2, 6), shift=st.floats(-30, 30), seed=st.integers(0, 99))
def test_where_only_one_sides_seeds_differ_it_is_scipys_t_test(seeds, shift, seed):
    rng = np.random.default_rng(seed)
    users, new = rng.random(50), rng.normal(shift, size=(seeds, 1))
    lone, fixed = stats.ttest_ind(new[:, 0], [0.0]), stats.ttest_1samp(new[:, 0], 0)
    for old, steady, expected in (
        ([users], False, lone),
        ([users], True, fixed),
        ([users] * 3, False, fixed),
    ):
        ours = difference(list(new + users), old, steady=steady)
        assert (ours.p, ours.low, ours.high) == pytest.approx(
            (expected.pvalue, *expected.confidence_interval())
        )


def simulated(rng, ease, seeds, seed_noise):
    """NDCG@10 of a system that suits some users more than others, and whose seeds differ in skill."""
    skill = ease + rng.normal(0, 0.5, len(ease)) + rng.normal(0, seed_noise, (seeds, 1))
    hit = rng.random(skill.shape) < 1 / (1 + np.exp(-skill))
    return list(hit / np.log2(rng.integers(2, 12, skill.shape)))


@pytest.mark.parametrize(
    ("seeds", "seed_noise", "lowest"),
    [(1, 0, 0.04), (3, 0, 0.025), (3, 0.15, 0.03), (3, 0.5, 0.03)],
)
def test_equal_systems_differ_about_one_time_in_twenty(seeds, seed_noise, lowest):
    rng, ours, users_only = np.random.default_rng(0), [], []
    for _ in range(2000):
        ease = rng.normal(-1.5, 1, 300)
        old, new = (simulated(rng, ease, seeds, seed_noise) for _ in range(2))
        ours.append(difference(new, old).clear())
        users_only.append(difference([np.mean(new, 0)], [np.mean(old, 0)]).clear())
    print(
        f"{seeds} seed(s), noise {seed_noise}: {np.mean(ours):.1%}; by users alone {np.mean(users_only):.1%}"
    )
    assert lowest < np.mean(ours) < 0.062
    assert (np.mean(users_only) > 0.08) == (seed_noise > 0)


@pytest.mark.parametrize("seeds", [(1, 2), (1, 3), (2, 2), (2, 8), (3, 0)])
def test_few_seeds_find_no_more_false_differences(seeds):
    """At about the worst spread of the seeds' skill. Without a second system, the interval of a mean."""
    rng, found = np.random.default_rng(0), []
    for _ in range(1000):
        old, new = (list(rng.normal(size=(n, 100)) + rng.normal(0, 0.3, (n, 1))) for n in seeds)
        found.append((difference(new, old) if new else estimate(old)).clear())
    print(f"{seeds} seeds: {np.mean(found):.1%}")
    assert 0.01 < np.mean(found) < 0.062


def test_equal_rating_systems_differ_about_one_time_in_twenty():
    """A user's errors go together, and users have very different numbers of ratings."""
    rng, found = np.random.default_rng(0), []
    for _ in range(1000):
        users = np.repeat(np.arange(200), rng.geometric(0.15, 200))
        shared = rng.normal(size=len(users))
        errors = (shared + rng.normal(0, 0.4, 200)[users] for _ in range(2))
        old, new = (Outcomes({"user": users, "error_frozen": e}).per_user("frozen", "rmse") for e in errors)
        found.append(difference([new], [old]).clear())
    print(f"RMSE: {np.mean(found):.1%}")
    assert 0.035 < np.mean(found) < 0.065


def test_a_real_gain_is_found_and_a_lone_seed_borrows_the_others_noise():
    rng = np.random.default_rng(0)
    ease = rng.normal(-1.5, 1, 3000)
    old, new = simulated(rng, ease, 3, 0.1), simulated(rng, ease + 1, 3, 0.1)
    assert difference(new, old).clear() and difference(new, old).low > 0
    assert difference(new, old[:1]).low < difference(new, old[:1], steady=True).low


def test_identical_scores_and_a_handful_of_users_show_nothing():
    same = difference([np.arange(9.0)], [np.arange(9.0)])
    assert (same.p, same.low, same.high, same.clear()) == (1, 0, 0, False)
    assert [difference([np.ones(n)], [np.zeros(n)]).clear() for n in (1, 5, 6)] == [False, False, True]


def test_holm_equals_a_hand_calculation():
    family = [Estimate(0, 0, 0, p, 9) for p in (0.04, 0.01, 0.9, 0.03, 0.6)]
    assert [found.p for found in holm(family)] == pytest.approx([0.12, 0.05, 1, 0.12, 1])
