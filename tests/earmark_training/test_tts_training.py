import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import soundfile
import torch
from lightning import Callback
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import earmark
from earmark import EarmarkError
from earmark_core.options import as_arguments
from earmark_data.batching import Request
from earmark_data.datamodules import InputSpec
from earmark_data.speech_pairs import SpeechPair, SpeechPairs
from earmark_models.bundle import Bundle
from earmark_models.tts.euler import integrate
from earmark_models.tts.f5 import F5TTS
from earmark_models.tts.vocos import Vocos
from earmark_training.run_folder import checkpoint_bundles
from tests.earmark_models.tiny_tts import SPEECH, random_f5
from tests.factories import RATE, faked, noise
from tools.benchmarks import adversarial as benchmark

QUIET = {"trainer.enable_progress_bar": False, "trainer.accelerator": "cpu"}


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    """Seven usable clips to train on and three for dev, and some that are of no use."""
    folder = tmp_path_factory.mktemp("speech")
    rows = [f"bonafide,{'ab'[n % 2]},train,word {n}" for n in range(7)]
    rows += [f"bonafide,c,dev,word {n}" for n in range(3)]
    rows += ["spoof,a,train,fake", "bonafide,a,train,", "bonafide,lone,train,alone"]
    for n in range(len(rows)):
        soundfile.write(folder / f"{n}.wav", faked(noise(0.35 + 0.02 * n, n)), RATE)
    lines = ["file,label,speaker,split,text", *(f"{n}.wav,{row}" for n, row in enumerate(rows))]
    (folder / "clips.csv").write_text("\n".join(lines))
    return earmark.prepare("table", folder / "clips.csv", folder / "data")


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    base = Bundle.create(folder / "f5", random_f5(sample_rate=RATE, bands=40, steps=3))
    vocoder = {"sample_rate": RATE, "bands": 40, "width": 8, "inner_width": 8, "depth": 1}
    vocoder = Bundle.create(folder / "vocos", Vocos(**vocoder))
    both = {**QUIET, "model.synthesiser": base.path, "data.batch_size": 5, "trainer.max_steps": 4}
    tuning = {"model.vocoder": vocoder.path, "model.warm_up": 2, "model.bundle_every": 2}
    return {"tts/pretrain-tiny": both, "tts/adversarial-tiny": both | tuning}


def fit(speech, recipe, out, options):
    return earmark.fit(recipe, speech["train"], speech["dev"], out, options)


def last_state(run):
    """Adam's first moments show the gradients' scale, to which the weights are blind."""
    checkpoint = torch.load(run / "last.ckpt", weights_only=True)
    moments = [
        torch.cat([own["exp_avg"].flatten() for own in optimiser["state"].values()])
        for optimiser in checkpoint["optimizer_states"]
    ]
    return checkpoint["state_dict"], moments


class Crash(Callback):
    armed = False

    def on_train_batch_start(self, trainer, *_):
        if Crash.armed and trainer.global_step == 3:
            raise RuntimeError("power cut")


class PeakMemory(TorchDispatchMode):
    """The most bytes alive at once, of the tensors made within."""

    def __init__(self):
        super().__init__()
        self.alive, self.peak = {}, 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        for leaf in tree_leaves(result):
            if (
                isinstance(leaf, torch.Tensor)
                and (storage := leaf.untyped_storage()).nbytes() > 9999
            ):
                self.alive = {own: size for own, size in self.alive.items() if not own.expired()}
                self.alive[StorageWeakRef(storage)] = storage.nbytes()
                self.peak = max(self.peak, sum(self.alive.values()))
        return result


def gradients(model, loss):
    return torch.autograd.grad(loss, list(model.parameters()))


def test_gradients_through_32_steps_equal_plain_autograd(monkeypatch):
    monkeypatch.setattr(benchmark, "checkpoint", lambda step, *inputs, **_: step(*inputs))
    model = random_f5(depth=1).double()
    cues = [model.cue("Hi", SPEECH[:n].double(), "Oh", frames=6) for n in (2048, 1024)]
    ours = torch.stack(model.generate(cues, [1, 2]))
    plain = benchmark.plain_generate(model, cues, [1, 2], 32)
    torch.testing.assert_close(ours, plain)
    expected = gradients(model, plain.sin().sum())
    torch.testing.assert_close(gradients(model, ours.sin().sum()), expected)
    cues = [replace(cue, prompt=cue.prompt.float()) for cue in cues]
    reduced = torch.stack(model.float().generate(cues, [1, 2], bfloat16=True))
    assert 0.99 < benchmark.cosine(gradients(model, reduced.sin().sum()), expected) < 1 - 1e-9


@pytest.mark.parametrize(("kept", "expected"), [(None, 4 * 8), (2, 2 * 8), (9, 4 * 8)])
def test_truncation_keeps_the_last_steps(kept, expected):
    """Four steps of x += w x give (1 + w) ** 4, and each adds (1 + w) ** 3 to its gradient."""
    weight, one = torch.ones(1, requires_grad=True), torch.ones(1)

    def field(state, context, row):
        return weight * state * context * row

    integrate(field, one, one, torch.ones(4, 1), [1.0] * 4, [weight], kept).backward()
    assert weight.grad == expected


def test_memory_does_not_grow_with_the_steps():
    model = random_f5(width=64, depth=4, bands=16)
    cue, peaks = model.cue("Hi", SPEECH, "Oh", frames=80), []
    for steps in (4, 32):
        with PeakMemory() as memory:
            gradients(model, model.generate([cue], [1], steps)[0].sum())
        peaks.append(memory.peak)
    assert peaks[0] < peaks[1] <= 1.3 * peaks[0]


def test_an_update_equals_the_plain_loop():
    torch.manual_seed(0)
    task, cpu = benchmark.build(tiny=True), torch.device("cpu")
    pairs = [
        SpeechPair(benchmark.utterance(0.15, cpu), benchmark.utterance(seconds, cpu), 1)
        for seconds in (0.1, 0.2)
    ]
    task.steps, task.clips_at_once, task.rates = 2, 1, (0, 1e-3)
    start, found = {name: own.clone() for name, own in task.state_dict().items()}, []
    for update in (
        lambda optimisers: task.update(pairs, *optimisers),
        lambda optimisers: benchmark.plain_update(task, pairs, optimisers, 2),
    ):
        task.load_state_dict(start)
        update(task.configure_optimizers())
        models = task.synthesiser, task.discriminators
        found.append([torch.cat([w.grad.flatten() for w in own.parameters()]) for own in models])
    for ours, plain in zip(*found, strict=True):
        assert (ours - plain).norm() < 1e-3 * plain.norm()
    assert all(weight.grad is None for weight in task.vocoder.parameters())


def test_a_prompt_is_another_utterance_of_the_same_speaker(speech):
    data = SpeechPairs(train=speech["train"].path, dev=speech["dev"].path)
    data.bind(InputSpec(24_000, 0.3, speech="prompted"), seed=1)
    examples = data.examples([data.train])
    pairs = [examples[Request(p, epoch)] for (p,) in data.groups(data.train) for epoch in range(4)]
    numbers = np.array([(int(pair.target.id), int(pair.prompt.id)) for pair in pairs])
    assert set(numbers.flat) == set(range(7))
    assert all(target != prompt and target % 2 == prompt % 2 for target, prompt in numbers)
    assert len({pair.seed for pair in pairs}) == len(pairs)


def test_pretraining_learns(speech, tmp_path):
    options = {**QUIET, "trainer.max_steps": 30, "trainer.val_check_interval": 3}
    bundle = fit(speech, "tts/pretrain-tiny", tmp_path, options | {"model.warm_up": 5})
    losses = pl.read_csv(tmp_path / "logs/version_0/metrics.csv")["dev/loss"].drop_nulls()
    assert bundle.provenance["chosen"]["dev/loss"] == pytest.approx(losses.min())
    assert losses.min() < 0.7 * losses[0]
    assert (bundle.kind, bundle.calibration_names()) == ("synthesiser", [])


def test_tuning_leaves_bundles_and_resumes_exactly(speech, recipes, tmp_path, monkeypatch):
    recipe = "tts/adversarial-tiny"
    options = recipes[recipe] | {"checkpoint_every": 1}
    options["trainer.callbacks"] = [{"class_path": f"{__name__}.Crash"}]
    whole = fit(speech, recipe, tmp_path / "whole", options)
    left = {step: Bundle(path) for step, path in checkpoint_bundles(tmp_path / "whole").items()}
    assert list(left) == [2, 4]
    assert left[2].manifest != left[4].manifest == whole.manifest
    base = Bundle(options["model.synthesiser"])
    assert left[2].provenance["base"] == base.manifest["weights"]
    before, after = (dict(own.model(F5TTS).named_parameters()) for own in (base, whole))
    assert not [name for name in before if torch.equal(before[name], after[name])]

    monkeypatch.setattr(Crash, "armed", True)
    with pytest.raises(RuntimeError, match="power cut"):
        fit(speech, recipe, tmp_path / "broken", options)
    monkeypatch.setattr(Crash, "armed", False)
    assert fit(speech, recipe, tmp_path / "broken", options).manifest == whole.manifest


@pytest.mark.parametrize("recipe", ["tts/pretrain-tiny", "tts/adversarial-tiny"])
def test_two_ranks_equal_one(speech, recipes, tmp_path, recipe):
    """The first batch of five is shared out unevenly."""
    options = recipes[recipe] | {"trainer.precision": "64-true"}
    fit(speech, recipe, tmp_path / "one", options)
    options |= {"data.train": speech["train"], "data.dev": speech["dev"], "out": tmp_path / "two"}
    options |= {"trainer.devices": 2, "trainer.strategy": "ddp"}
    command = [sys.executable, "-m", "earmark", "fit", *as_arguments({"config": recipe, **options})]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run(command, check=True, timeout=300, env=environment)
    one, two = (last_state(tmp_path / name) for name in ("one", "two"))
    torch.testing.assert_close(two, one, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model.vocoder": "earmark_models.tts.griffin_lim.GriffinLim"}, "GriffinLim takes"),
        ({"model.vocoder": None}, "--model.vocoder"),
        ({"model.backprop_steps": 0}, "at least 1"),
        ({"data.max_duration": 0.31}, "needs clips that last"),
        ({"trainer.precision": "bf16-true"}, "--model.precision"),
    ],
)
def test_a_wrong_setting_is_refused(speech, recipes, tmp_path, change, cause):
    with pytest.raises(EarmarkError, match=cause):
        fit(speech, "tts/adversarial", tmp_path, recipes["tts/adversarial-tiny"] | change)
