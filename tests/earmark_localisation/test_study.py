import numpy as np
import polars as pl
import pytest

import earmark
from earmark_audio.alignment.units import Alignment
from earmark_data.alignments import write_alignments
from earmark_localisation import materials, report
from earmark_localisation.arms import ARMS
from earmark_localisation.controls import Cores
from earmark_studies.runner import parse_study
from tests.earmark_models.test_encoders import save_model
from tests.factories import PROBE_OPTIONS, Spectra, write_corpus


def test_controls_count_the_core_alone(make_bundle, toy, tmp_path):
    cases = earmark.splice("cases", toy["train"], tmp_path / "cases", 6)
    cores = Cores.of(earmark.score(make_bundle(), cases).reverse(), cases)
    assert cores.sizes.tolist() == [14] * 6
    assert set(cores.rates(0.0).values()) == {0}
    assert cores.trials().auc() == 1
    flag_all = cores.rates(-np.inf)
    assert (flag_all["G"], flag_all["GG-5"], flag_all["GF-50"], flag_all["GG excess"]) == (
        1,
        1,
        0,
        0,
    )


@pytest.mark.parametrize("name", ARMS)
def test_every_arm_is_a_valid_recipe(name):
    ARMS[name].check({})
    assert ARMS[name].needs_alignments == any(word in name for word in ("phone", "word"))


def test_the_papers_study_has_its_defaults():
    _, _, config = parse_study(["partial-spoof/paper", "--out=x"])
    assert (config.encoder, config.seeds, config.cases[1:]) == (
        "microsoft/wavlm-large",
        (1, 2, 3),
        (500, 200),
    )
    assert {*config.anchor_arms, *config.localisation_arms, *config.control_arms} == ARMS.keys() - {
        "best"
    }


def test_the_study_runs_whole_and_then_skips_all(tmp_path, monkeypatch):
    def align(dataset, aligner):
        write_alignments(dataset, dict.fromkeys(dataset.index["id"], Alignment([(0.2, 0.5)], None)))

    monkeypatch.setattr(materials, "align_dataset", align)
    table = write_corpus(tmp_path / "corpus", (("train", 12), ("dev", 12), ("eval", 12)))
    toy = earmark.prepare("table", table, tmp_path / "data")
    save_model("wav2vec2-base", tmp_path / "encoder")
    controls = ["soft frame", "frame, augmented", "phone, consistency", "best"]
    options = {
        "encoder": tmp_path / "encoder",
        "layers": [0, 1],
        "control_layer": None,
        "splice": True,
    }
    options |= {
        "train": toy["train"],
        "dev": toy["dev"],
        "test": toy["eval"],
        "follow_up": toy["eval"],
    }
    options |= {
        "anchor_arms": ["phone units with offsets"],
        "localisation_arms": [],
        "control_arms": controls,
    }
    options |= {"transfer": {"other": toy["eval"]}, "cases": [3, 3, 2], "seeds": [1, 2]}
    options["options"] = {"model.head.channels": 4, "trainer.max_epochs": 1}
    results = earmark.study("partial-spoof/paper", tmp_path / "out", options)

    dev = {name: own["dev"]["frame_eer"] for name, own in results["layers"].items()}
    assert f"layer {results['layer']}" == min(dev, key=lambda name: dev[name]["mean"])
    assert dev["layer 0"]["sd"] == pytest.approx(np.std(dev["layer 0"]["seeds"], ddof=1))
    assert list(results["controls"]["the follow-up"]["arms"]) == [controls[0], controls[1], "best"]
    tested = results["controls"]["test"]
    gf = [tested["arms"][arm]["points"]["dev 5%"]["GF"]["mean"] for arm in controls[:2]]
    rows = pl.DataFrame(tested["contrasts"]).filter(contrast="frame: augmented - original")
    assert rows.filter(point="dev 5%", measure="GF")["estimate"][0] == pytest.approx(gf[1] - gf[0])
    assert "Tables 4 and 5" in (tmp_path / "out/report.html").read_text()
    assert r"$\pm$" in (tmp_path / "out/tables.tex").read_text()
    theirs = {"theirs": {"elsewhere": results["layers"]["layer 0"]["test"]}}
    table = report.sections({**results, "external": theirs})[0].blocks[1]
    assert table.header == ("System", "dev", "test", "other", "elsewhere")
    assert table.rows[-1] == ("theirs", "", "", "", table.rows[0][2])
    monkeypatch.setattr("earmark_models.bundle.read_weights", None)
    assert earmark.study("partial-spoof/paper", tmp_path / "out", options) == results


@pytest.mark.parametrize("key", ["test", "transfer.other", "follow_up"])
def test_no_test_set_may_be_the_training_set(toy, tmp_path, key):
    options = {"train": toy["train"], "dev": toy["dev"], "test": toy["eval"], key: toy["train"]}
    with pytest.raises(earmark.EarmarkError, match="were used for fitting"):
        earmark.study("partial-spoof/paper", tmp_path / "out", options)


def test_arms_and_seeds_encode_each_clip_once(toy, tmp_path, monkeypatch):
    encoded, forward = [], Spectra.forward
    monkeypatch.setattr(Spectra, "forward", lambda s, w: encoded.extend(w) or forward(s, w))
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    (tmp_path / "s.yaml").write_text("study: earmark_studies.recipes.RecipeStudy\nseeds: [1, 2]")
    arms = {t: {"recipe": "probe/frame", "options": {"model.targets": t}} for t in ("hard", "soft")}
    options = {
        "train": toy["train"],
        "dev": toy["dev"],
        "tests": {"a": toy["eval"]},
        "options": PROBE_OPTIONS,
    }
    results = earmark.study(tmp_path / "s.yaml", tmp_path / "out", {**options, "arms": arms})
    assert results["arms"]["soft"]["a"]["eer"] == {"mean": 0, "sd": 0, "seeds": [0, 0]}
    assert len(encoded) == sum(map(len, toy.values()))
    arms["soft"]["options"] = {"model.target": "soft"}
    with pytest.raises(earmark.EarmarkError, match="target"):
        earmark.study(tmp_path / "s.yaml", tmp_path / "other", {**options, "arms": arms})
    assert not (tmp_path / "other").exists()
