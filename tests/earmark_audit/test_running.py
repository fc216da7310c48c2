import json

import polars as pl
import pytest

import earmark
from earmark import audit
from earmark_audio.channels import MissingCodecError
from earmark_audio.channels.native import Library
from earmark_audit import scoring
from earmark_audit.subjects import names_of
from earmark_core.files import work_folder
from earmark_data.dataset import Dataset
from earmark_data.index import write_index
from earmark_models.bundle import Bundle
from earmark_models.tts.griffin_lim import GriffinLim
from tests.earmark_audit.toys import Whistler


@pytest.fixture(scope="module")
def sound(toy_bundle):
    return toy_bundle("whistle")


@pytest.fixture
def scored(monkeypatch):
    """The conditions that reach a detector."""
    names, score = [], scoring._score

    def spy(condition, *rest):
        names.append(condition.name)
        return score(condition, *rest)

    monkeypatch.setattr(scoring, "_score", spy)
    return names


def changed(dataset, folder, edit):
    folder.mkdir()
    for path in dataset.path.glob("*.tar"):
        (folder / path.name).symlink_to(path)
    write_index(edit(dataset.index), folder / "index.parquet")
    return Dataset(folder)


def test_a_killed_audit_resumes_with_its_sample(sound, biased, tmp_path, scored, monkeypatch):
    def die(clip, rng):
        raise KeyboardInterrupt

    asked = {"only": ["trimmed", "mine"], "budget": 1}
    monkeypatch.setattr(scoring.Scorer, "cost", lambda *_: 1.79)
    with pytest.raises(KeyboardInterrupt):
        audit(sound, biased["test"], tmp_path, conditions={"mine": die}, **asked)
    monkeypatch.setattr(scoring.Scorer, "cost", lambda *_: 0.1)
    results = audit(sound, biased["test"], tmp_path, conditions={"mine": Whistler()}, **asked)
    assert scored == ["clean", "trimmed", "mine"]
    assert [results["data"][key] for key in ("audited", "bonafide", "clips")] == [30, 15, 48]
    with pytest.raises(earmark.EarmarkError, match="other conditions"):
        audit(sound, biased["test"], tmp_path, only=["trimmed"], budget=1)


def test_a_budget_is_measured_and_one_too_small_is_refused(sound, biased, tmp_path):
    with pytest.raises(earmark.EarmarkError, match="needs a budget of"):
        audit(sound, biased["test"], tmp_path, quick=True, sections=["shortcuts"], budget=1e-7)
    audit(sound, biased["test"], tmp_path, quick=True, sections=["shortcuts"], budget=60)
    record = json.loads((tmp_path / "sample.json").read_text())
    assert record["seconds_per_clip"] > 0 and len(record["ids"]) == 48


def test_own_audio_is_made_once_and_never_goes_stale(sound, toy_bundle, biased, tmp_path, scored):
    def run(condition):
        bundles, own = [sound, other], {"<b>mine</b>": condition}
        results = audit(bundles, biased["test"], tmp_path, sections=["own"], conditions=own)
        return results["conditions"]["<b>mine</b>"]["detectors"]["whistle"]["false_alarms"]["value"]

    other, loud = toy_bundle("level"), Whistler(0.1)
    assert (run(loud), len(loud.calls)) == (1, 48)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;mine" in page and "<b>" not in page
    scored.clear()
    assert (run(loud), scored) == (1, [])
    assert run(Whistler(0)) == 0


def test_the_command_takes_classes_from_a_config(cli, sound, biased, tmp_path):
    vocoder = Bundle.create(tmp_path / "rough", GriffinLim(8000, 256, 128, 20, iterations=1))
    (config := tmp_path / "audit.yaml").write_text(
        f"""
        sections: [own, vocoder]
        budget: 5
        vocoders:
          stored: {vocoder.path}
          built:
            class_path: earmark_models.tts.griffin_lim.GriffinLim
            init_args: {{sample_rate: 8000, n_fft: 256, hop: 128, bands: 20, iterations: 1}}
        conditions:
          kettle: {{class_path: tests.earmark_audit.toys.Whistler, init_args: {{loudness: 0.2}}}}
        """
    )
    words = ("audit", sound.path, "--data", biased["test"].path, "--out", tmp_path / "out")
    status, printed, _ = cli(*words, "--config", config, "--clips", 24)
    assert status == 0 and "whistle fails a condition of yours. kettle: " in printed
    found = json.loads((tmp_path / "out/results.json").read_text())["conditions"]
    stored, built = (found[f"vocoder:{key}"]["detectors"]["whistle"] for key in ("stored", "built"))
    assert stored["clips"] == 12 and stored["eer"] == built["eer"]
    config.write_text("section: [own]")
    status, _, errors = cli(*words, "--config", config)
    assert status == 1 and "section" in errors


def test_no_threshold_is_locked_without_other_clips(toy_bundle, sound, biased, tmp_path):
    bare = toy_bundle("silence", calibrated=False)
    results = audit([bare, sound], biased["dev"], tmp_path, only=["trimmed"])
    for entry in results["conditions"]["trimmed"]["detectors"].values():
        assert entry["eer"] and entry["false_alarms"] is entry["misses"] is None
    notices = " ".join(results["notices"])
    assert "silence has no calibration" in notices and "whistle was fitted on these" in notices
    assert {(f["detector"], f["topic"]) for f in results["findings"]} >= {
        ("silence", "silence"),
        ("whistle", "overlap"),
    }


def test_what_cannot_run_says_why(toy_bundle, biased, tmp_path, monkeypatch):
    def missing(library):
        raise MissingCodecError(f"lib{library.name} is not installed")

    monkeypatch.setattr(Library, "load", missing)
    apart = changed(
        biased["test"], tmp_path / "data", lambda t: t.with_columns(speaker=pl.col("label"))
    )
    whole, sections = toy_bundle("whistle", streams=False), ["short-fakes", "channels", "time"]
    audit(whole, apart, tmp_path / "out", sections=sections, channels=["speex-wb"])
    page = (tmp_path / "out/report.html").read_text()
    for reason in ("libspeex is not installed", "spoofs of the same speaker", "does not stream"):
        assert reason in page


def test_genuine_clips_alone_give_false_alarms(sound, biased, tmp_path):
    genuine = changed(biased["test"], tmp_path / "data", lambda t: t.filter(label="bonafide"))
    results = audit(sound, genuine, tmp_path / "out", sections=["shortcuts", "short-fakes"])
    entry = results["conditions"]["trimmed"]["detectors"]["whistle"]
    assert (entry["eer"], entry["misses"], entry["false_alarms"]["value"]) == (None, None, 0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sections": ["channel"]}, "no section is called"),
        ({"only": ["trim"]}, "no condition matches"),
        ({"channels": ["opus:bitrate=1"]}, "opus"),
        ({"channels": "opus"}, "is a list"),
        ({"budget": float("nan")}, "positive"),
        ({"clips": 3}, "at least"),
        ({"minutes": 3}, "no option"),
        ({"conditions": {"clean": Whistler()}}, "two conditions"),
    ],
)
def test_bad_settings_are_refused_before_any_work(sound, biased, tmp_path, settings, message):
    with pytest.raises(earmark.EarmarkError, match=message):
        audit(sound, biased["test"], tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


def test_a_folder_of_other_things_is_left_alone(sound, biased, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(earmark.EarmarkError, match="not empty"):
        audit(sound, biased["test"], tmp_path, overwrite=True)


def test_bundles_get_short_distinct_names(tmp_path):
    assert names_of([tmp_path / "a/model", tmp_path / "b"]) == ["a", "b"]
    assert names_of([tmp_path / "a/x", tmp_path / "b/x"]) == ["a/x", "b/x"]


def test_two_live_audits_cannot_share_a_folder(sound, biased, tmp_path):
    refusal = pytest.raises(earmark.EarmarkError, match="another run")
    with work_folder(tmp_path, ".earmark-audit"), refusal:
        audit(sound, biased["test"], tmp_path, only=["clean"])


def test_another_threshold_replaces_a_report_only_when_asked(toy_bundle, biased, tmp_path):
    bundle = toy_bundle("whistle")
    audit(bundle, biased["test"], tmp_path, only=["clean"])
    earmark.calibrate(bundle, biased["dev"], prior=0.1)
    with pytest.raises(earmark.EarmarkError, match="other thresholds"):
        audit(bundle, biased["test"], tmp_path, only=["clean"])
