import json

import numpy as np
import polars as pl
import pytest
import soundfile

import earmark
from earmark_audio.decode import read_audio
from earmark_models.bundle import Bundle
from earmark_streaming.policy import load_policy
from tests.earmark_streaming.calls import voice
from tests.factories import RATE, WhistleDetector, faked


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("calls"), np.random.default_rng(0)
    for number in range(120):
        audio, label = voice(rng.uniform(2, 3), pitch=rng.uniform(100, 150)), "real"
        if number % 2:
            audio, label = faked(audio, level=rng.uniform(0.09, 0.1)), "fake"
        path = folder / "audio" / ("dev" if number < 100 else "test") / label / f"{number}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, audio, RATE)
    return earmark.prepare("folder", folder / "audio", folder / "data")


def test_aasist_prefixes_equal_the_released_codes(cli, shared, aasist, tmp_path):
    reference = pl.read_csv(shared / "reference/aasist_prefix_logits.tsv", separator="\t")
    folder = shared / "data/asvspoof2019/LA/ASVspoof2019_LA_eval/flac"
    files = [folder / f"{name}.flac" for name in reference["id"].unique()]
    assert cli("stream", "scores", aasist.path, *files, "--out", tmp_path / "p.csv")[0] == 0
    found = pl.read_csv(tmp_path / "p.csv")
    joined = found.join(reference, ["id", "prefix_samples"])
    assert len(joined) == len(reference) == len(found)
    expected = joined["logit_spoof"] - joined["logit_bonafide"]
    np.testing.assert_allclose(joined["score"], expected, atol=1e-3)


def test_a_promise_is_stored_or_refused_without_scoring_twice(cli, make_bundle, calls, monkeypatch):
    bundle = make_bundle(calibrated=False)
    command = ("stream", "calibrate", bundle.path, calls["dev"].path, "--channel", "g711-alaw")
    status, _, errors = cli(*command, "--target-error", 0.02)
    assert (status, "cannot support" in errors) == (1, True)
    assert "stream calibrate" in cli("stream", "decide", bundle.path, "x.wav")[2]
    monkeypatch.delattr(WhistleDetector, "forward")
    _, out, errors = cli(*command, "--target-error", 0.2, "--prior", 0.1)
    assert "at most 20.00%" in out, errors
    policy = load_policy(Bundle(bundle.path))
    assert policy.promise.bound == pytest.approx(1 - (0.05 / 8) ** (1 / 33))
    assert (policy.calibrators.prior, policy.rule.earliest, policy.onset) == (0.1, 1.5, True)


def test_recorded_calls_and_false_alarms(cli, make_bundle, calls, tmp_path):
    bundle, stereo = make_bundle(calibrated=False), tmp_path / "call.wav"
    earmark.stream.calibrate(bundle, calls["dev"], "clean")
    soundfile.write(stereo, np.stack([voice(3), faked(voice(3))], axis=1), RATE)
    assert "--leg 0, 1 or mix" in cli("stream", "decide", bundle.path, stereo)[2]
    for leg, verdict in enumerate(["bonafide", "spoof"]):
        out = cli("stream", "decide", bundle.path, stereo, "--leg", leg, "--json")[1]
        assert json.loads(out)["verdict"] == verdict
    assert cli("stream", "decide", bundle.path, tmp_path / "absent.wav")[0] == 1
    found = json.loads(cli("stream", "alarms", bundle.path, calls["test"].path, "--json")[1])
    assert (found["alarms"], found["decisions"] > 10) == (0, True)
    assert found["interval"] == pytest.approx([0, -np.log(0.025) / found["hours"]])


def test_stored_tables_give_the_studys_figures(cli, make_bundle, calls, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bundle, channels = make_bundle(calibrated=False, window=64_600), ["clean", "g711-ulaw"]
    options = {"bundle": bundle, **calls, "channels": channels, "codecs": ["g722"], "losses": [0.0]}
    results = earmark.study("streaming/paper", "study", options)
    assert list(results["eer"]) == ["clean", *(f"g722:bitrate={k}k" for k in (48, 56, 64))]
    assert results["transfer"]["clean"]["g711-ulaw"]["overall_error"] == 0
    assert "Calibration transfer" in (tmp_path / "study/report.html").read_text()
    tables = {side: [f"{side}-0.csv", f"{side}-1.parquet"] for side in calls}
    for side, names in tables.items():
        for channel, name in zip(channels, names, strict=True):
            earmark.stream.scores(bundle, calls[side], name, channel)
    found = json.loads(
        cli("stream", "eval", "--dev", *tables["dev"], "--test", *tables["test"], "--json")[1]
    )
    for channel in channels:
        for rows in zip(*(r["channels"][channel]["sweep"] for r in (found, results)), strict=True):
            assert rows[0] == rows[1]
    assert (
        "Error, decided" in cli("stream", "eval", "--dev", "dev-0.csv", "--test", "test-0.csv")[1]
    )
    assert "also dev clips" in cli("stream", "eval", "--dev", "dev-0.csv", "--test", "dev-0.csv")[2]
    assert "repeated" in cli("eval", "test-1.parquet")[2]
    monkeypatch.delattr(WhistleDetector, "forward")
    assert earmark.study("streaming/paper", "study", options) == results


def test_one_table_needs_no_list_and_shared_clips_are_named(make_bundle, calls, tmp_path, caplog):
    bundle = make_bundle(calibrated=False)
    dev = earmark.stream.scores(bundle, calls["dev"], tmp_path / "dev.parquet", step=1)
    test = earmark.stream.scores(bundle, calls["test"], step=1)
    found = earmark.stream.evaluate(str(tmp_path / "dev.parquet"), test)
    assert found == earmark.stream.evaluate([dev], [test])
    assert "optimistic" not in caplog.text
    earmark.stream.evaluate(dev, pl.concat([test, dev.filter(id=dev["id"][0])]))
    assert "1 test clip(s) have a dev clip's id" in caplog.text


def test_the_channel_command_keeps_rate_and_length(cli, tmp_path):
    soundfile.write(tmp_path / "in.wav", voice(1.234, 22_050), 22_050)
    assert cli("channel", "g711-ulaw", tmp_path / "in.wav", tmp_path / "out.flac")[0] == 0
    (sent, _), (received, rate) = (read_audio(tmp_path / name) for name in ("in.wav", "out.flac"))
    assert (len(received), rate) == (len(sent), 22_050)
    assert 0 < np.std(received - sent) < 0.05 * np.std(sent)
    assert cli("channel", "gsm", tmp_path / "in.wav", tmp_path / "in.wav")[0] == 1
