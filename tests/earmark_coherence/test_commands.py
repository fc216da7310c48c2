import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import soundfile
from scipy.special import expit

import earmark
from earmark_coherence.embedding import WindowEmbedder
from earmark_coherence.study.study import _open_all
from earmark_core.errors import EarmarkError
from earmark_core.urls import as_location
from earmark_studies.runner import parse_study
from tests.factories import RATE
from tests.servers import QUERY, SECRET, serve


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model(world):
    first, target = (earmark.api.open_dataset(world / "data" / own) for own in ("first", "target"))
    experts = {"first": first, "second": [world / "data/second"]}
    found = earmark.coherence.fit(experts, target, world / "model", embedder=world / "spectra")
    return found.bundle.path


def test_fit_reports_what_it_did_not_tune_on_and_embeds_once(cli, world, model, monkeypatch):
    monkeypatch.setattr(WindowEmbedder, "forward", None)
    data = world / "data"
    command = ("coherence", "fit", "--expert", "both", data / "first", data / "second")
    command += ("--target", data / "target", "--embedder", world / "spectra")
    found = json.loads(cli(*command, "--out", "own", "--json")[1])
    assert found["experts"]["both"]["coverage"] == {
        "bonafide": {"total": 34, "scored": 32, "too_short": 2},
        "spoof": {"total": 34, "scored": 32, "silent": 2},
    }
    target = found["searched"]["target"]
    assert (target["bonafide"], target["spoof"], target["auc"]) == (32, 32, 1)
    assert target["duration_auc"] == 0.5
    assert "32 + 32 of 68" in cli(*command, "--out", "again")[1]


def test_an_ensemble_is_an_ordinary_bundle(cli, world, model):
    target = world / "data/target"
    assert cli("score", model, target, "--out", "s.parquet")[0] == 0
    figures = json.loads(cli("eval", "s.parquet", "--json")[1])
    assert (figures["eer"], figures["f1"], figures["overlap"]["same_clip"]) == (0, 1, 16)
    assert figures["coverage"]["bonafide"] == {"total": 41, "scored": 40, "too_short": 1}
    clean = pl.read_parquet("s.parquet")
    coded = earmark.score(model, world / "target0.wav", channel="g711-ulaw")
    assert 0 < abs(coded["mean_similarity"][0] - clean["mean_similarity"][0]) < 0.2
    table = earmark.coherence.features(target, embedder=world / "spectra")
    assert table["status"].equals(clean["status"])
    assert table["mean"].to_list() == pytest.approx(clean["mean_similarity"].to_list())
    assert cli("calibrate", model, world / "data/first")[0] == 1
    assert cli("calibrate", model, target)[0] == 0
    status, _, errors = cli("stream", "scores", model, target, "--out", "p.csv")
    assert (status, "whole" in errors) == (1, True)


def test_detect_takes_a_long_file_whole(world, model):
    parts = [soundfile.read(world / f"target{number}.wav")[0] for number in (1, 3, 5, 7)]
    soundfile.write("long.wav", np.concatenate(parts), RATE)  # each part alone is a fake
    files = ["long.wav", world / "target1.wav", world / "target80.wav", world / "target81.wav"]
    found = earmark.detect(model, files)
    assert [own.verdict or own.status for own in found[1:]] == ["spoof", "too_short", "silent"]
    scored = earmark.score(model, files[:2])
    assert [own.score for own in found[:2]] == pytest.approx(scored["score"].to_list())
    assert scored["mean_similarity"][0] < 0.9 < scored["mean_similarity"][1]


def test_an_explanation_adds_up_to_the_score(cli, world, model):
    files = [world / name for name in ("target3.wav", "target80.wav", "absent.wav")]
    status, out, _ = cli("coherence", "explain", model, *files, "--json", "--report", "r.html")
    found, short, absent = map(json.loads, out.splitlines())
    assert (status, short["status"], absent["status"]) == (1, "too_short", "unreadable")
    assert found["score"] == pytest.approx(earmark.score(model, files[0])["score"][0])
    total = found["base"] + sum(found["contributions"].values())
    assert total == pytest.approx(expit(found["score"]), abs=1e-5)
    pairs = np.array(found["similarities"])[np.triu_indices(4, 1)]
    assert pairs.mean() == pytest.approx(found["features"]["mean"], abs=1e-5)


@pytest.mark.parametrize(("share", "flagged"), [(0, 0), (0.25, 6), (0.5, 12)])
def test_the_percentile_rule_flags_the_expected_share(cli, world, model, share, flagged):
    songs = world / "data/songs"
    cli("score", model, songs, "--out", "s.csv")
    command = ("coherence", "percentile", "s.csv", "--out", "p.parquet")
    assert cli(*command)[0] == 2
    assert "fraction" in cli(*command, "--fake-share", 50)[2]
    assert f"{flagged} flagged; 24 of 26" in cli(*command, "--fake-share", share)[1]
    table = pl.read_parquet("p.parquet")
    assert set(table.filter(verdict="spoof")["label"]) <= {"spoof"}

    options = ("--fake-share", share, "--embedder", world / "spectra", "--out", "rule")
    assert cli("coherence", "reference", songs, *options)[0] == 0
    alone = [earmark.detect("rule", world / f"songs{number}.wav")[0] for number in range(4)]
    assert [own.score for own in alone] == pytest.approx(table["score"][:4].to_list(), abs=1e-6)


def test_the_functions_give_what_the_commands_do(cli, world, model):
    songs, song, spectra = world / "data/songs", world / "songs0.wav", world / "spectra"
    ruled = earmark.coherence.percentile(earmark.score(model, songs, "s.parquet"), 0.25)
    cli("coherence", "percentile", "s.parquet", "--fake-share", 0.25, "--out", "p.parquet")
    assert ruled["verdict"].equals(pl.read_parquet("p.parquet")["verdict"])
    rule = earmark.coherence.reference(songs, 0.25, "rule", spectra)
    (found,) = earmark.coherence.explain(rule, str(song), report="r.html")
    assert found.score == pytest.approx(ruled["score"][0], abs=1e-6)
    assert song.name in Path("r.html").read_text()
    command = ("coherence", "features", songs, "--embedder", spectra, "--out", "f.parquet")
    assert cli(*command)[1] == "f.parquet: 24 of 26 clips measured\n"
    assert "exists" in cli(*command)[2]
    table = earmark.coherence.features(songs, embedder=spectra)
    assert table["mean"].equals(pl.read_parquet("f.parquet")["mean"])
    printed = json.loads(cli("coherence", "drift", model, songs, "--json")[1])
    assert earmark.coherence.drift(model, songs).to_dict() == printed


def test_a_batch_of_one_is_refused(cli, world, model):
    cli("score", model, world / "songs0.wav", "--out", "s.csv")
    errors = cli("coherence", "percentile", "s.csv", "--fake-share", 0.5, "--out", "p.csv")[2]
    assert "coherence reference" in errors


def test_adapt_turns_inverted_experts_round(cli, world, model):
    data = world / "data"
    assert "trained on" in cli("coherence", "adapt", model, data / "first", "--out", "new")[2]
    assert cli("coherence", "adapt", model, data / "inverted", "--out", "new")[1].count("yes") == 2
    assert "is a copy" in cli("coherence", "adapt", model, data / "target", "--out", "same")[1]
    assert earmark.api.open_bundle("same").manifest == earmark.api.open_bundle(model).manifest
    before, after = (earmark.evaluate(earmark.score(b, data / "songs")) for b in (model, "new"))
    assert (before.auc, after.auc, after.f1) == (0, 1, 1)


def test_drift_needs_no_labels(cli, world, model):
    found = json.loads(cli("coherence", "drift", model, world / "data/target", "--json")[1])
    assert (found["drifted"], found["scored"], found["clips"]) == (False, 80, 82)
    rng = np.random.default_rng(0)
    for number in range(80):
        audio = soundfile.read(world / f"target{number}.wav")[0]
        soundfile.write(f"{number}.wav", audio / 9 + rng.normal(0, 0.1, len(audio)), RATE)
    assert "coherence adapt" in cli("coherence", "drift", model, ".")[1]


def test_the_papers_study_runs_and_reports_nothing_from_its_hold_out(world, tmp_path):
    roles = {
        "experts": ["first", "second", "first+second"],
        "target": "target",
        "tests": ["inverted"],
        "comparison": "target",
        "music_experts": ["inverted"],
        "music_target": "songs",
    }
    options = {
        **{f"domains.{role}": names for role, names in roles.items()},
        "data": world / "data",
        "embedder": world / "spectra",
        "other_embedders": [f"{world}/./spectra"],
        "weights": [0.5, 0.25, 0.25],
        "labelled": 20,
        "expert.folds": 2,
    }
    found = earmark.study("coherence/paper", "out", options)
    for setting in ("searched", "given"):
        target, inverted = found["ensemble"][setting].values()
        assert (target["bonafide"] + target["spoof"], target["auc"], inverted["auc"]) == (64, 1, 0)
    assert found["features"]["mean"] == {
        **dict.fromkeys(found["features"]["mean"], 1),
        "inverted": 0,
        "songs": 0,
    }
    assert "mean" in found["inversion"]["first"]["inverted"]
    assert [own["spoof"] for own in found["embedders"].values()] == [32, 32]
    repairs = found["correction"]["inverted"]
    assert (repairs["fixed"]["auc"], repairs["flipped"]["auc"]) == (0, 1)
    assert found["music"]["methods"]["percentile rule on songs"]["f1"] == 1
    assert "24 + 24 of 50" in (tmp_path / "out/report.html").read_text()
    assert earmark.detect(f"out/{found['bundle']}", world / "first1.wav")[0].verdict == "spoof"


def test_the_shipped_studies(world):
    _, _, paper = parse_study(["coherence/paper", "--out=x"])
    assert (paper.weights, paper.threshold) == ([0.3, 0.1, 0.2, 0.1, 0.3], 0.3)
    with pytest.raises(EarmarkError, match="lacks these datasets: deepspeak"):
        earmark.study("coherence/paper", "paper", {"data": world})
    options = {"embedder": world / "spectra", "other_embedders": [f"{world}/./spectra"]}
    found = earmark.study("coherence/starter", "starter", options)
    coverage = found["ensemble"]["searched"]["eval"]["coverage"]
    assert coverage["spoof"] == {"total": 37, "scored": 37}
    assert found["experts"]["in_distribution"]["train/griffin-lim"]["spoof"] == 23


def test_remote_datasets_leave_no_secret_in_the_bundle(world, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serve(world / "data") as server:
        first, second, target = (
            f"http://{server.host}/{name}?{QUERY}" for name in ("first", "second", "target")
        )
        status, *printed = cli(
            *("coherence", "fit", "--expert", "a", first, "--expert", "b", second),
            *("--target", target, "--embedder", world / "spectra", "--out", "remote"),
        )
        assert len(_open_all(as_location(f"http://{server.host}?{QUERY}"), ["first+second"])) == 2
    stored = [path.read_text() for path in (tmp_path / "remote").rglob("*.json")]
    assert status == 0
    assert stored
    assert not any(SECRET in text for text in (*printed, *stored))
