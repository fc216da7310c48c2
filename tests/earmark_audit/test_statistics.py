from bisect import bisect_left

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest, norm

from earmark_audit.calls import Calls, answer_share
from earmark_audit.edits import first
from earmark_audit.estimates import Draws, difference, ratio
from earmark_audit.sampling import stratified_order
from earmark_core.clip import Clip, ClipInfo
from earmark_core.labels import Label
from earmark_core.spans import Span
from earmark_streaming.rules import Rule


def clips(count, speakers=3):
    rows = np.arange(count)
    return pl.DataFrame(
        {
            "label": np.where(rows % 2, "spoof", "bonafide"),
            "speaker": (rows // 2 % speakers).astype(str),
            "digest": rows.astype(str),
        }
    )


@pytest.mark.parametrize("errors", [0, 20, 100, 200])
def test_a_rate_has_nearly_the_exact_binomial_interval(errors):
    found = Draws(clips(200), 0).rate((np.arange(200) < errors) * 1.0).figure()
    exact = binomtest(errors, 200).proportion_ci()
    assert [found["low"], found["high"]] == pytest.approx(list(exact), abs=0.012)
    assert found["high"] > found["low"]


def test_intervals_of_a_paired_eer_difference_cover_the_truth():
    draws, rng, covered = Draws(clips(120), 0), np.random.default_rng(1), 0
    truth = norm.cdf(-0.5) - norm.cdf(-1)
    for _ in range(60):
        noise = rng.standard_normal(120)
        classes = [~draws.is_spoof, draws.is_spoof]
        eers = [draws.eer(*np.where(classes, noise + d * classes[1], np.nan)) for d in (1, 2)]
        found = difference(*eers)
        covered += found["low"] <= truth <= found["high"]
    assert covered >= 54


def test_pairing_cancels_what_two_detectors_share():
    draws, errors = Draws(clips(400), 0), (np.arange(400) < 200) * 1.0
    one, other = draws.rate(errors), draws.rate(errors * (np.arange(400) >= 4))
    assert difference(one, other)["high"] < 0.025 < one.figure()["high"] - one.value
    assert ratio(other, one)["value"] == pytest.approx(0.98)
    assert ratio(one, draws.rate(errors * 0)) is None


def test_speakers_are_drawn_whole_when_each_class_has_enough():
    table = clips(240, speakers=6)
    errors = (table["speaker"] == "0").to_numpy() * 1.0
    whole, loose = Draws(table, 0), Draws(table, 0, by_speaker=False)
    assert (whole.unit, Draws(clips(240, 4), 0).unit) == ("speakers", "clips")
    assert whole.rate(errors).figure()["low"] == 0 < 0.1 < loose.rate(errors).figure()["low"]


@pytest.mark.parametrize("rule", [Rule(), Rule(persistence=1, earliest=0), Rule(0.9, 3, 0.5)])
@pytest.mark.parametrize("theta", [0.6, 0.75, 0.9])
def test_equal_coverage_is_the_stopping_rule_at_another_theta(rule, theta):
    rng = np.random.default_rng(0)
    times = np.tile(np.arange(1, 9) / 4, (300, 1))
    times[times > rng.uniform(1, 4, (300, 1))] = np.nan
    probabilities = np.where(np.isnan(times), np.nan, rng.beta(0.5, 0.5, times.shape))
    last = probabilities[np.arange(300), (~np.isnan(times)).sum(1) - 1]
    calls = Calls(probabilities, times, last, rng.random(300) < 0.5, np.ones(300, bool))

    def decide(theta):
        return Rule(theta, rule.persistence, rule.earliest).decide(probabilities, times)

    coverage, steps = decide(theta).decided.mean(), np.sort(np.abs(probabilities - 0.5), None)
    thetas = 0.5 + steps[steps > 0] - 1e-12
    highest = bisect_left(thetas, True, key=lambda t: decide(t).decided.mean() < coverage) - 1
    own = decide(thetas[highest])
    expected = np.where(own.decided, own.says_spoof != calls.is_spoof, np.nan)
    np.testing.assert_array_equal(answer_share(rule, calls, coverage), expected)
    assert not np.isnan(answer_share(rule, calls, 1)).any()


def test_calls_that_the_rule_cannot_decide_are_forced_surest_first():
    probabilities = np.array([[0.6, 0.6], [0.01, 0.99], [0.9, 0.2], [np.nan, np.nan]])
    times = np.array([[1.5, 2.0]] * 4)
    calls = Calls(probabilities, times, probabilities[:, 1], np.ones(4, bool), np.ones(4, bool))
    found = [answer_share(Rule(), calls, share) for share in (0.25, 0.5, 1)]
    nan = np.nan
    np.testing.assert_array_equal(found, [[0, nan, nan, nan], [0, 0, nan, nan], [0, 0, 1, nan]])


def test_every_prefix_of_the_order_is_stratified():
    attacks = [None] * 100 + ["A"] * 600 + ["B"] * 297 + ["rare"] * 3
    index = pl.DataFrame({"attack": attacks, "speaker": [str(n % 5) for n in range(1000)]})
    index = index.with_columns(label=pl.col("attack").is_null().cast(pl.String))
    order = stratified_order(index, 0)
    assert sorted(order) == list(range(1000)) != list(order)
    counts = dict(index[order[:60]]["attack"].value_counts().iter_rows())
    assert (counts[None], counts["rare"]) == (30, 1) and abs(counts["A"] - 19.5) <= 1
    assert set(index[order[:60]].filter(label="true")["speaker"].unique_counts()) == {6}
    assert not np.array_equal(order, stratified_order(index, 1))


def test_a_prefix_with_no_fake_in_it_is_not_counted_as_a_spoof():
    clip = Clip(ClipInfo("a", Label.SPOOF, (Span(0.7, 0.9),)), np.ones(8000, "f4"), 8000)
    assert first(clip, None, 0.5) is None
    assert len(first(clip, None, 0.75).audio) == 6000
