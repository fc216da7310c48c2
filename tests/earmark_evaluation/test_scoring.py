import numpy as np
import polars as pl
import pytest
import soundfile
import torch

import earmark
from earmark import BadFilesError, EarmarkError
from earmark_data.batching import pad
from earmark_data.feature_cache import FeatureCache
from earmark_data.float32 import whole_float32
from earmark_metrics.score_table import read_scores
from tests.factories import RATE, Spectra, faked, noise


@pytest.fixture
def mixed(tmp_path):
    folder = tmp_path / "mixed"
    folder.mkdir()
    for name, audio in {"good": noise(1), "short": noise(0.1), "quiet": np.zeros(RATE)}.items():
        soundfile.write(folder / f"{name}.wav", audio, RATE)
    (folder / "empty.wav").touch()
    (folder / "text.mp3").write_text("not audio")
    return folder


@pytest.mark.parametrize("window", [None, 16_000])
def test_each_score_is_the_detectors_own_for_that_clip_alone(make_bundle, toy, window):
    bundle = make_bundle(window=window)
    table = earmark.score(bundle, toy["eval"])
    with torch.no_grad():
        alone = {c.info.id: bundle.detector(*pad([c.audio])).scores.item() for c in toy["eval"]}
    assert dict(table.select("id", "score").iter_rows()) == pytest.approx(alone, abs=1e-5)
    assert table["verdict"].to_list() == table["label"].to_list()


def test_files_score_as_their_dataset_does(make_bundle, toy, toy_table):
    bundle = make_bundle(window=8000)
    files = earmark.score(bundle, sorted(toy_table.parent.glob("dev.*")))
    columns = ("id", "score", "duration", "seen")
    assert files.select(columns).equals(earmark.score(bundle, toy["dev"]).select(columns))
    assert files["seen"].unique().to_list() == ["clip"]


def test_audio_is_mixed_down_and_resampled_to_the_models_rate(make_bundle, tmp_path):
    for name, rate, channels in (("a", 8000, 1), ("b", 44_100, 2)):
        audio = faked(np.zeros(rate), rate=rate)
        soundfile.write(tmp_path / f"{name}.wav", np.stack([audio] * channels, 1), rate)
    table = earmark.score(make_bundle(sample_rate=24_000), [tmp_path / "a.wav", tmp_path / "b.wav"])
    assert table["score"].to_list() == pytest.approx([0.1 * 320 / 2 - 5] * 2, abs=0.05)


def test_bad_files_are_named_and_the_rest_is_kept(make_bundle, mixed, tmp_path):
    bundle, out = make_bundle(), tmp_path / "scores.csv"
    with pytest.raises(BadFilesError, match=r"(?s)empty\.wav.*text\.mp3"):
        earmark.score(bundle, mixed, out)
    table = read_scores(out)
    assert dict(table.select("id", "status").iter_rows()) == {
        "empty": "unreadable",
        "good": "ok",
        "quiet": "silent",
        "short": "too_short",
        "text": "unreadable",
    }
    assert table.drop_nulls("score")["id"].to_list() == table.drop_nulls("verdict")["id"].to_list()
    assert earmark.score(bundle, mixed, skip_bad=True)["score"].count() == 1


def test_a_silent_window_gets_no_score_though_sound_follows(make_bundle, tmp_path):
    soundfile.write(tmp_path / "late.wav", np.append(np.zeros(RATE), noise(1)), RATE)
    assert earmark.score(make_bundle(window=8000), tmp_path / "late.wav")["status"][0] == "silent"


def test_clips_skipped_by_prepare_count_against_coverage(make_bundle, mixed, tmp_path):
    rows = "".join(f"{path.name},fake,7,x\n" for path in mixed.iterdir())
    (mixed / "t.csv").write_text("file,label,score,room\n" + rows)
    (dataset,) = earmark.prepare("table", mixed / "t.csv", tmp_path / "d", skip_bad=True).values()
    table = earmark.score(make_bundle(), dataset)
    assert table.select("meta_score", "room").unique().rows() == [("7", "x")]
    expected = {"total": 5, "scored": 1, "silent": 1, "too_short": 1, "unreadable": 2}
    assert earmark.evaluate(table).coverage["spoof"] == expected


def test_a_datasets_column_may_have_the_name_of_a_detectors_own(make_bundle, mixed, tmp_path):
    (mixed / "t.csv").write_text("file,label,snr\ngood.wav,real,high")
    (dataset,) = earmark.prepare("table", mixed / "t.csv", tmp_path / "d").values()
    bundle = make_bundle()
    bundle.detector.register_forward_hook(lambda *call: call[2].extras.update(snr=torch.ones(1)))
    assert earmark.score(bundle, dataset).select("snr", "meta_snr").rows() == [(1, "high")]


def test_output_is_checked_before_any_scoring(toy, tmp_path):
    (tmp_path / "old.csv").write_text("precious")
    for out, message in (("old.csv", "--overwrite"), ("new.xlsx", r"\.parquet or \.csv")):
        with pytest.raises(EarmarkError, match=message):
            earmark.score("no bundle", toy["eval"], tmp_path / out)
    assert (tmp_path / "old.csv").read_text() == "precious"
    with pytest.raises(EarmarkError, match="share ids"):
        earmark.score("no bundle", [toy["eval"], toy["eval"]])


@pytest.mark.parametrize("form", ["asvspoof2019", "asvspoof2021", "asvspoof5"])
def test_official_files_rank_bona_fide_higher(make_bundle, toy, tmp_path, form):
    table = earmark.score(make_bundle(), toy["eval"], tmp_path / "s.parquet", format=form)
    official = read_scores(tmp_path / "s.txt", "bonafide")
    assert official["id"].to_list() == table["id"].to_list()
    np.testing.assert_allclose(official["score"], table["score"])
    assert read_scores(tmp_path / "s.parquet").equals(table)


def test_a_channel_is_applied_and_recorded(make_bundle, toy):
    bundle = make_bundle()
    clean, coded = (earmark.score(bundle, toy["eval"], channel=c) for c in (None, "g711-ulaw"))
    assert coded["channel"].unique().to_list() == ["g711-ulaw"]
    assert (clean["score"] != coded["score"]).all()


def test_calibration_honours_prior_and_false_alarm_limit(make_bundle, toy):
    bundle = make_bundle()
    even = earmark.score(bundle, toy["eval"])
    earmark.calibrate(bundle, toy["dev"], prior=0.1)
    rare = earmark.score(bundle, toy["eval"])
    odds = [table["probability"] / (1 - table["probability"]) for table in (even, rare)]
    np.testing.assert_allclose(odds[0] / odds[1], 9)
    earmark.calibrate(bundle, toy["dev"], max_false_alarms=0.4)
    genuine = earmark.score(bundle, toy["dev"]).filter(pl.col("label") == "bonafide")
    assert (genuine["verdict"] == "spoof").sum() == 2  # of 5


def test_bfloat16_is_used_when_asked_for_and_recorded(make_bundle, toy, toy_table):
    bundle, file = make_bundle(), toy_table.with_name("eval.1.wav")
    exact, rounded = (
        earmark.score(bundle, toy["eval"], precision=p) for p in ("float32", "bfloat16")
    )
    assert (exact["precision"][0], rounded["precision"][0]) == ("float32", "bfloat16")
    assert 0 < (exact["score"] - rounded["score"]).abs().max() < 0.2
    (found,) = earmark.detect(bundle, file, precision="bfloat16")
    assert found.score == pytest.approx(rounded["score"][1]) != exact["score"][1]
    with pytest.raises(EarmarkError, match="float32 or bfloat16"):
        earmark.score(bundle, file, precision="float16")


def test_a_gpu_would_not_round_to_tf32(make_bundle, toy, tmp_path):
    def precisions():
        return torch.backends.cudnn.conv.fp32_precision, torch.backends.cudnn.rnn.fp32_precision

    bundle, encoder, before, seen = make_bundle(calibrated=False), Spectra(), precisions(), []
    for model in (bundle.detector, encoder):
        model.register_forward_hook(lambda own, *_: seen.append((own, precisions())))
    earmark.score(bundle, toy["dev"])
    FeatureCache(toy["dev"], np.arange(2), encoder, root=tmp_path)
    assert set(seen) == {(model, ("ieee", "ieee")) for model in (bundle.detector, encoder)}

    first, second = whole_float32(), whole_float32()  # as two threads may overlap
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert precisions() == ("ieee", "ieee")
    second.__exit__(None, None, None)
    assert precisions() == before == ("tf32", "tf32")


def test_a_calibration_names_the_clips_that_it_cannot_judge(make_bundle, mixed, tmp_path, caplog):
    def dataset(name, rows):
        (mixed / "t.csv").write_text(f"file,label\n{rows}")
        return earmark.prepare("table", mixed / "t.csv", tmp_path / name)[""]

    bundle = make_bundle(calibrated=False)
    with pytest.raises(EarmarkError, match=r"none: .* every bonafide clip is silent for"):
        earmark.calibrate(bundle, dataset("none", "quiet.wav,real\nshort.wav,fake"))
    soundfile.write(mixed / "fake.wav", faked(noise(1)), RATE)
    earmark.calibrate(bundle, dataset("some", "good.wav,real\nfake.wav,fake\nshort.wav,fake"))
    assert "without 1 of 2 spoof clips, which are too short" in caplog.text
