import json

import numpy as np
import pytest
import soundfile
import yaml
from sklearn.metrics import roc_curve

import earmark
from earmark import EarmarkError, trace
from earmark_models.bundle import Bundle
from earmark_models.provenance import DataSeen
from earmark_models.quality.measures import Item
from earmark_studies.runner import parse_study
from earmark_studies.spread import over_seeds
from earmark_studies.workspace import Workspace
from earmark_tracing.conditions import UNCHOSEN
from earmark_tracing.figures import steps
from earmark_tracing.quality import Quality
from earmark_tracing.stand_ins import DynamicsGap, SpectrumGap
from tests.earmark_tracing.toys import Loudness, Peak, Scaler, Whistler, write_speech
from tests.factories import faked, noise

TOYS = "tests.earmark_tracing.toys"


def tuning_run(folder, gains, seen=()):
    """A base model, and a finished run whose checkpoints have these gains."""
    base = Bundle.create(folder / "base", Whistler())
    origin = {"base": base.manifest["weights"]}
    for step, gain in enumerate(gains, 1):
        path = folder / f"run/checkpoints/step-{step:06d}"
        Bundle.create(path, Whistler(gain=gain), origin, seen)
    Bundle.create(folder / "run/model", Whistler(gain=gains[-1]), origin)
    return folder / "run", base.path


def test_steps_and_the_share_of_level():
    eers = {"R": [0.5], "V": [0.4], "T": [0.09, 0.11], "TG": [0.15, 0.15], "FT": [0.29, 0.31]}

    def found(**changed):
        return steps({name: over_seeds(own) for name, own in (eers | changed).items()})

    expected = {"r_v": 0.1, "v_t": 0.3, "ratio": 3, "t_ft": 0.2, "t_tg": 0.05, "level_share": 0.25}
    assert found() == pytest.approx(expected)
    for tuned in ([0.11, 0.09], [0.05, 0.05], [0.105, 0.105], [0.01, 0.29], [None, 0.3]):
        assert found(FT=tuned)["level_share"] is None
    assert found(V=[0.6])["ratio"] is None


def test_the_table_keeps_its_orientation(speech, make_bundle, tmp_path, cli):
    others = {"silent": Scaler(0)}
    models = Scaler(0.1), Whistler(0.002), Whistler(0.1), others
    made, bundle = trace.conditions(speech, tmp_path / "c", *models), make_bundle()
    words = ("trace", "table", tmp_path / "c", f"--detector=own={bundle.path}")
    status, out, _ = cli(*words, "--json", f"--measure={TOYS}.Loudness")
    results = json.loads(out)
    eers = results["eer"]["own"]["c"]
    assert status == 0 and list(eers) == ["R", "V", "V-silent", "T", "TG", "FT"]
    assert (eers["V"]["mean"], eers["FT"]["mean"], eers["V-silent"]["mean"]) == (1, 0, None)
    assert "could not judge 12 of the 12" in results["notices"][0]
    expected = []
    for seed in sorted(made.made["T"], key=str):
        table = earmark.score(bundle, [made.genuine, made.made["T"][seed]])
        alarms, hits, _ = roc_curve(
            table["label"] == "spoof", table["score"], drop_intermediate=False
        )
        expected.append(alarms[np.abs(alarms + hits - 1).argmin()])
    assert eers["T"]["seeds"] == pytest.approx(expected) and 0 < np.mean(expected) < 0.5
    assert eers["T"]["sd"] == pytest.approx(np.std(expected, ddof=1))
    assert results["quality"]["c"]["V"]["Loudness"]["mean"] == pytest.approx(0.005, rel=0.02)
    assert "100.00" in cli(*words, "--report", tmp_path / "r.html")[1]
    assert "V-silent" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("gains", "measures", "step"),
    [
        ((1.5, 0.5, 1.2, 0.9), [Loudness()], 3),
        ((1.5, 0.5, 1.2, 1.1), [Peak()], 2),
        ((1.0, 0.5, 1.2), [Loudness(), Peak()], 1),
        ((0.5, 1.2), [Loudness(), Peak()], None),
    ],
)
def test_the_last_checkpoint_that_is_no_worse_is_chosen(speech, tmp_path, gains, measures, step):
    run, base = tuning_run(tmp_path, gains)
    options = {"measures": measures, "clips": 2, "seeds": [1, 2]}
    found = trace.choose(run, speech, tmp_path / "out", base, Scaler(), **options)
    assert found["step"] == step
    assert found["bundle"] == (step and str(run / f"checkpoints/step-{step:06d}"))


def test_a_choice_that_cannot_be_made_fails(speech, tmp_path, cli):
    def choose(run, base):
        models = ("--base", base, "--vocoder", f"{TOYS}.Scaler", "--measure", f"{TOYS}.Loudness")
        return cli(
            "trace", "choose", run, speech.path, *models, "--clips=2", "--out", tmp_path / "o"
        )

    run, base = tuning_run(tmp_path, [0.5])
    status, out, error = choose(run, base)
    assert status == 1 and "worse: Loudness" in out and "no checkpoint qualifies" in error
    leaking = tuning_run(tmp_path / "leak", [2], [DataSeen.of(speech, "train")])
    assert "of the development set are also in" in choose(*leaking)[2]
    (run / "model").rename(run / "elsewhere")
    assert "not finished" in choose(run, base)[2]


@pytest.fixture
def study(speech, toy, make_bundle, tmp_path):
    def run(gains, out="out", **changes):
        run, base = tuning_run(tmp_path / out, gains)
        config = {
            "study": "earmark_tracing.study.TracingStudy",
            "detectors": {"own": make_bundle(f"{out}/detector", window=8000).path},
            "corpora": {"toy": {"dataset": "speech", "clips": 4}},
            "paths": {"speech": speech.path},
            "vocoder": {"class_path": f"{TOYS}.Scaler"},
            "base": base,
            "run": run,
            "dev": write_speech(tmp_path / out / "dev", ["dee"], 3, seed=100).path,
            "measures": [{"class_path": f"{TOYS}.Loudness"}],
            "seeds": [1, 2],
            **changes,
        }
        path = tmp_path / out / "study.yaml"
        path.write_text(yaml.safe_dump(json.loads(json.dumps(config, default=str))))
        return earmark.study(str(path), tmp_path / out / "study"), path

    return run


def test_the_study_adapts_on_the_chosen_checkpoint(study, toy, tmp_path, calls):
    source = write_speech(tmp_path / "more", ["eve"], seed=200)
    options = {"trainer.max_steps": 2, "data.batch_size": 4, "trainer.enable_progress_bar": False}
    results, config = study(
        (1.5, 0.5),
        adapt="own",
        adaptation={"eve": {"dataset": source.path, "level": "match"}},
        adaptation_options=options,
        training_seeds=[1, 2],
        replay=toy["train"].path,
        benchmarks={"old": toy["eval"].path},
    )
    assert results["choice"]["step"] == 1 and not results["notices"]
    loudness = {k: own["Loudness"]["mean"] for k, own in results["quality"]["toy"].items()}
    assert loudness["FT"] == pytest.approx(1.5 * loudness["T"], rel=1e-3)
    adapted = results["adaptation"]
    assert list(adapted["runs"]) == ["none", "eve, plain", "eve, replay"]
    assert adapted["data"]["eve"]["level_gap"] == pytest.approx(3.52 + 4.77, abs=0.1)
    for own in list(adapted["runs"].values())[1:]:
        assert list(own["eer"]["toy"]) == ["R", "V", "T", "TG", "FT"]
        assert own["eer"]["toy"]["FT"]["seeds"] == [0, 0]
        assert len(own["benchmarks"]["old"]["seeds"]) == 2
    calls()
    assert earmark.study(str(config), config.with_name("study")) == results and not calls()


def test_an_unchosen_checkpoint_is_never_called_ft(study):
    results, config = study([0.5])
    assert results["choice"]["step"] is None and "no checkpoint qualifies" in results["notices"][0]
    assert list(results["eer"]["own"]["toy"]) == ["R", "V", "T", "TG", UNCHOSEN]
    assert "& FT &" not in (tables := config.with_name("study").joinpath("tables.tex").read_text())
    assert UNCHOSEN in tables and '"FT"' not in json.dumps(results)


def test_test_clips_neither_choose_nor_adapt(study, speech):
    with pytest.raises(EarmarkError, match="toy are also in the development set"):
        study([2], "a", dev=speech.path)
    with pytest.raises(EarmarkError, match="toy are also in x's adaptation"):
        study([2], "b", adapt="own", adaptation={"x": {"dataset": "speech"}})


def test_test_clips_are_not_replayed(study, speech, toy, tmp_path):
    source = write_speech(tmp_path / "more", ["eve"], seed=200)
    adapting = {"adapt": "own", "adaptation": {"x": {"dataset": source.path}}}
    with pytest.raises(EarmarkError, match="toy are also in corpus/data"):
        study([2], "a", **adapting, replay=speech.path)
    with pytest.raises(EarmarkError, match="were used for fitting"):
        study([2], "b", **adapting, replay=toy["eval"].path, benchmarks={"old": toy["eval"].path})


def test_a_synthesiser_is_not_traced_on_the_clips_that_it_learnt(study, speech, tmp_path):
    tuned = Bundle.create(tmp_path / "tuned", Whistler(), seen=[DataSeen.of(speech, "train")])
    with pytest.raises(EarmarkError, match="toy are also in corpus/data"):
        study([2], run=None, tuned=tuned.path)
    with pytest.raises(EarmarkError, match="the source are also in corpus/data"):
        trace.conditions(speech, tmp_path / "c", tuned=tuned.path)


def test_adaptation_is_checked_on_the_clips_that_a_folder_has(study, speech, tmp_path):
    (made := tmp_path / "made").mkdir()
    for number in range(4):
        soundfile.write(made / f"cy{number}.wav", noise(0.5), 16_000)
    (tmp_path / "list").write_text("cy")
    drawn = trace.pairs(speech, tmp_path / "p", Whistler(), speaker_count=1)
    assert "cy" not in drawn.index["speaker"]
    changes = {"corpora": {"toy": {"dataset": "speech", "speakers": tmp_path / "list"}}}
    changes["adaptation"] = {"x": {"dataset": "speech", "speaker_count": 1}}
    with pytest.raises(EarmarkError, match="toy are also in x's adaptation"):
        study([2], run=None, tuned=made, adapt="own", **changes)


def test_the_study_keeps_urls_whole():
    url = "https://example.invalid/data?signature=a//b/"
    options = [f"--{key}={url}" for key in ("train", "dev", "replay", "paths.a", "benchmarks.a")]
    config = parse_study(["tracing/paper", "--out=unused", *options])[2]
    assert {config.train, config.dev, config.replay} == {url}
    assert config.paths == config.benchmarks == {"a": url}


def test_a_figure_is_measured_again_when_a_setting_changes(speech, tmp_path):
    class Total(Loudness):
        def __init__(self, parts):
            self.parts = parts

        def measure(self, items):
            return sum(self.parts)

    for parts in ([1], [1, 2], {5: "five"}, {6: "six"}):
        found = Quality([Total(parts)], Workspace(tmp_path)).of({None: speech}, speech)
        assert found["Loudness"]["mean"] == sum(parts)


def test_the_step_to_ft_needs_no_tg(speech, make_bundle, tmp_path, cli):
    for role in ("base", "tuned"):
        trace.conditions(speech, tmp_path / "c", clips=2, seeds=[1], **{role: Whistler()})
    out = cli("trace", "table", tmp_path / "c", "--detector", make_bundle().path)[1]
    assert "FT - T" in out and "TG" not in out


def test_the_paper_study_names_the_paths_that_it_lacks(make_bundle, tmp_path):
    options = {"detectors": {"SLS": make_bundle()}, "whisper": None}
    with pytest.raises(EarmarkError, match="test-clean, vctk, vctk-test-speakers, voxpopuli"):
        earmark.study("tracing/paper", tmp_path / "out", options)


def test_the_starter_runs_the_whole_loop(tmp_path):
    def short(recipe, **more):
        return {"recipe": recipe, "options": {"trainer.max_steps": 1, "data.batch_size": 2, **more}}

    options = {
        "pretraining": short("tts/pretrain-tiny", **{"trainer.val_check_interval": 1}),
        "tuning": short("tts/adversarial-tiny", **{"model.bundle_every": 1, "model.steps": 1}),
        "detector": short("tracing/detector-tiny"),
        "adaptation_options": short("")["options"],
        "other_vocoders": None,
    }
    options |= {"clips": 2, "seeds": [1], "training_seeds": [1]}
    results = earmark.study("tracing/starter", tmp_path, options)
    assert "models are tiny" in (tmp_path / "report.html").read_text()
    assert results["choice"]["saved"] == [1] and len(results["adaptation"]["runs"]) == 3


@pytest.mark.parametrize("measure", [SpectrumGap(), DynamicsGap()])
def test_the_stand_ins_ignore_level_and_hear_a_change(measure):
    def gap(audio):
        return measure.measure([Item(audio, 16_000, noise(2), 16_000, "")])

    assert gap(0.1 * noise(2)) == pytest.approx(0, abs=1e-3)
    assert gap(faked(noise(2), 1, level=0.5)) > 3
