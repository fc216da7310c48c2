import json

import numpy as np
import pytest

import earmark
from earmark import audit
from earmark_audit.findings import Claim, supported
from earmark_metrics.score_table import read_scores

CUES = ("whistle", "silence", "level", "clicks")


@pytest.fixture(scope="module")
def audited(toy_bundle, biased, tmp_path_factory):
    out, bundles = tmp_path_factory.mktemp("audit"), [toy_bundle(cue) for cue in CUES]
    earmark.stream.calibrate(bundles[0], biased["dev"], channels=["clean"], limit=2)
    results = audit(bundles, biased["test"], out, channels=["g711-ulaw"], harsh=["g711-ulaw"])
    return results, out, bundles


def topics(results, name, kinds=("fault",)):
    return {f["topic"] for f in results["findings"] if f["detector"] == name and f["kind"] in kinds}


def test_every_toy_looks_perfect_on_clean_audio(audited):
    for entry in audited[0]["conditions"]["clean"]["detectors"].values():
        assert entry["eer"]["value"] == 0


@pytest.mark.parametrize(
    ("name", "fault"), [("silence", "silence"), ("level", "level"), ("clicks", "splices")]
)
def test_each_shortcut_is_named_and_no_other(audited, name, fault):
    assert topics(audited[0], name) & {"silence", "level", "splices"} == {fault}


def test_the_sound_detector_is_not_accused(audited):
    results, out, _ = audited
    assert not topics(results, "whistle", ("fault", "limit", "data"))
    page = (out / "report.html").read_text()
    assert "<td>whistle</td><td>none shown</td><td>none shown</td>" in page
    assert "<td>clicks</td><td>splices</td>" in page
    assert page.index("silence relies on silence.") < page.index('id="baseline"')


def test_the_cues_that_leak_are_named_with_their_direction(audited):
    results = audited[0]
    (finding,) = (f for f in results["findings"] if f["topic"] == "cues")
    leaking = {name for name, _ in finding["supported"]}
    assert leaking >= {"leading_silence", "level"} and "trailing_silence" not in leaking
    assert results["cues"]["leading_silence"]["spoofs_have"] == "less"
    assert results["cues"]["leading_silence"]["median"]["bonafide"] == pytest.approx(0.2, abs=0.03)


def test_figures_are_those_of_the_stored_tables_at_the_locked_threshold(audited):
    results, out, bundles = audited
    assert results == json.loads((out / "results.json").read_text())
    for name, bundle in zip(CUES, bundles, strict=True):
        for condition in ("trimmed", "noise-15db", "levelled"):
            entry = results["conditions"][condition]["detectors"][name]
            found = earmark.evaluate(out / entry["table"], threshold=bundle.calibration().threshold)
            own = [entry[key]["value"] for key in ("eer", "false_alarms", "misses")]
            assert own == pytest.approx([found.eer, found.false_alarm_rate, found.miss_rate])


def test_channel_scores_are_those_of_the_score_command(audited, biased):
    results, out, bundles = audited
    stored = read_scores(out / results["conditions"]["g711-ulaw"]["detectors"]["whistle"]["table"])
    direct = earmark.score(bundles[0], biased["test"], channel="g711-ulaw")
    np.testing.assert_array_equal(stored["score"], direct["score"])


def test_short_fakes_are_missed_by_the_detector_that_cannot_hear_them(audited):
    found = audited[0]["conditions"]["fake-0.2s"]["detectors"]
    missed = found["silence"]["misses"]["value"]
    assert found["whistle"]["misses"]["value"] == 0 and missed > 0.9
    assert found["silence"]["versus"]["misses"]["difference"]["value"] == missed
    assert found["silence"]["clips"] == 24 and found["silence"]["false_alarms"] is None


def test_calls_need_a_stopping_rule(audited):
    calls = audited[0]["calls"]["g711-ulaw"]
    assert calls["whistle"]["at_coverage"]["0.5"]["answered"] == 24
    assert calls["whistle"]["error"]["value"] == 0
    assert "stream calibrate" in calls["level"]["skipped"]


def test_a_padding_artefact_is_named(toy_bundle, biased, tmp_path):
    bundles = [toy_bundle(cue, window=12_000) for cue in ("whistle", "repetition")]
    results = audit(bundles, biased["test"], tmp_path, only=["first-0.5s*"])
    assert topics(results, "repetition", ("limit",)) == {"padding"}
    assert not topics(results, "whistle", ("limit",))


def test_a_claim_needs_its_interval_and_survives_the_others():
    def claim(value, low):
        return Claim("fault", "", "", "", "", {"value": value, "low": low, "high": 1})

    wide, small, clear = claim(0.4, 0.06), claim(0.05, 0.04), claim(0.4, 0.3)
    assert supported([wide], 0.05) == [wide]
    assert supported([wide, small, clear, *[claim(0, -0.1)] * 50], 0.05) == [clear]
