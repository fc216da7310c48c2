import numpy as np
import pytest
import soundfile
import torch

import earmark
from earmark import audit
from earmark_evaluation.fusing import fuse_bundles
from earmark_evaluation.judging import judge
from earmark_metrics.calibration import Blend
from earmark_models.bundle import Bundle
from earmark_models.fusion import Fusion
from earmark_models.provenance import DataSeen
from tests.factories import RATE, WhistleDetector, faked, noise


@pytest.fixture
def members(tmp_path, toy):
    """One hears whole clips at 16 kHz, and the other a second at 8 kHz."""
    seen = [DataSeen.of(toy["train"], "train")]
    return [
        Bundle.create(tmp_path / "whole", WhistleDetector(), seen=seen),
        Bundle.create(tmp_path / "start", WhistleDetector(8000, sample_rate=8000)),
    ]


@pytest.fixture
def fused(members, toy, tmp_path):
    return fuse_bundles(members, toy["dev"], tmp_path / "fused")


def gaussians(count, gaps, seed=0):
    is_spoof = np.arange(count) % 3 == 0
    noises = np.random.default_rng(seed).standard_normal((count, len(gaps)))
    return noises + np.outer(is_spoof - 0.5, gaps), is_spoof


def test_independent_evidence_adds_up_to_the_true_likelihood_ratio():
    scores, is_spoof = gaussians(20_000, [2, 1, 0])
    blend = Blend.fit(scores * [100, 1, 1] + 7, is_spoof)
    assert np.abs(blend.llr(scores * [100, 1, 1] + 7) - scores @ [2, 1, 0]).mean() < 0.08


def test_separable_data_keep_every_member_and_modest_odds():
    scores, is_spoof = gaussians(60, [12, 12, -12])
    blend = Blend.fit(scores, is_spoof)
    assert blend.weights[:2] == pytest.approx([0.5, 0.5], abs=0.1)
    assert np.abs(blend.llr(scores)).max() < 5
    assert np.allclose(blend.llr(scores * [1, 1, -1]), blend.llr(scores), atol=1e-3)


def test_members_keep_their_own_protocols(fused, members, toy):
    table = earmark.score(Bundle(fused.path), toy["eval"])
    alone = np.array([earmark.score(member, toy["eval"])["score"] for member in members]).T
    np.testing.assert_allclose(table["member_1", "member_2"].to_numpy(), alone, atol=1e-3)
    dev = np.array([earmark.score(member, toy["dev"])["score"] for member in members]).T
    blend = Blend.fit(dev, (toy["dev"].index["label"] == "spoof").to_numpy())
    np.testing.assert_allclose(table["score"], blend.llr(alone), atol=1e-3)
    assert (table["verdict"] == table["label"]).all()


def test_it_remembers_its_members_data(fused, members, toy):
    assert [data.role for data in fused.data_seen()] == ["train", "fusion", "calibration"]
    assert set(earmark.score(fused, toy["train"])["seen"]) == {"clip"}
    assert not members[0].calibration_names()


def test_fitting_again_on_the_same_clips_says_so(fused, toy, caplog):
    assert "too sure" not in caplog.text
    earmark.calibrate(fused, toy["dev"])
    assert "too sure" in caplog.text


def test_the_calibration_rests_on_held_out_scores(members, toy, tmp_path, monkeypatch):
    fit, llr, fitted_on, leaks = Blend.fit, Blend.llr, {}, []

    def spy_fit(scores, is_spoof):
        fitted_on[blend := fit(scores, is_spoof)] = scores[:, 0]
        return blend

    def spy_llr(blend, scores):
        leaks.extend(np.isin(scores[:, 0], fitted_on[blend]))
        return llr(blend, scores)

    monkeypatch.setattr(Blend, "fit", spy_fit)
    monkeypatch.setattr(Blend, "llr", spy_llr)
    fused = fuse_bundles(members, toy["dev"], tmp_path / "fused")
    assert leaks == [False] * len(toy["dev"])
    assert fused.calibration().platt != earmark.calibrate(fused, toy["dev"])[1].platt


def test_it_detects_streams_and_is_audited(fused, toy, tmp_path):
    soundfile.write(tmp_path / "late.wav", faked(noise(6), 3, level=0.2), RATE)
    (found,) = earmark.detect(fused, tmp_path / "late.wav")
    assert found.verdict == "spoof" and found.spans == ((3, 6),)
    earmark.stream.calibrate(fused, toy["dev"], ["clean"], onset=False, earliest=0.5, limit=1)
    decisions = earmark.stream.session(fused, sample_rate=RATE).feed(faked(noise(2)))
    assert decisions[0].verdict == "spoof"
    results = audit(fused, toy["eval"], tmp_path / "audit", only=["calls:*"], harsh=["g711-ulaw"])
    assert results["calls"]["g711-ulaw"]["fused"]["at_coverage"]["0.5"]["error"]["value"] == 0


@pytest.mark.parametrize("settings", [{"window": 32_000}, {"window": 8000}, {"sample_rate": 8000}])
def test_prefixes_score_as_clips_of_their_own(settings):
    fusion = Fusion([WhistleDetector(), WhistleDetector(**settings)]).eval()
    audio, ends = faked(noise(1), 0.3), [4000, 9000, 16_000]
    with torch.inference_mode():
        (found,) = fusion.score_prefixes([torch.from_numpy(audio)], [torch.tensor(ends)])
    alone = [next(judge(fusion, [(0, audio[:end])]))[1].score for end in ends]
    np.testing.assert_allclose(found, alone, atol=1e-4)


def test_a_member_that_hears_only_silence_adds_nothing():
    fusion = Fusion([WhistleDetector(), WhistleDetector(4000, sample_rate=8000)]).eval()
    audio = np.concatenate([np.zeros(RATE, "f4"), faked(noise(1))])
    ((_, found),) = judge(fusion, [(0, audio)])
    assert np.isnan(found.extras["member_2"]) and found.score == found.extras["member_1"] / 2


def test_bad_requests_leave_nothing(members, toy, tmp_path):
    for given, split, message in (
        (members, "train", "was trained on"),
        ([members[0]] * 2, "dev", "no model twice"),
        (members[:1], "dev", "two bundles"),
    ):
        with pytest.raises(earmark.EarmarkError, match=message):
            fuse_bundles(given, toy[split], tmp_path / "fused")
    assert not (tmp_path / "fused").exists()


def test_the_command_fuses_several_and_calibrates_one(cli, members, toy, tmp_path):
    paths, dev, out = [member.path for member in members], toy["dev"].path, tmp_path / "both"
    status, _, errors = cli("calibrate", *paths, dev)
    assert status == 1 and "--out" in errors
    _, printed, _ = cli("calibrate", *paths, dev, "--out", out, "--prior", 0.1, "--name", "calls")
    assert Bundle(out).calibration("calls").prior == 0.1
    assert "cross-validated over clips" in printed
    assert cli("calibrate", paths[0], "--prior", 0.2, dev)[0] == 0
    assert members[0].calibration("1").prior == 0.2
