"""How fast each recipe trains, and how long its device waits for the loader.

    python -m tools.benchmarks.recipes --train DS --dev DS --random-weights \
        --options "--config trainer/gpu" detector/aasist "probe/frame --model.encoder.layer 2"

The first two steps and each epoch's first are not timed. The device is synchronised after each
step, so the time until the next one starts is time that it waits.
"""

import argparse
import gc
import os
import shlex
import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
import transformers
from jsonargparse import Namespace
from lightning import Callback, LightningModule, Trainer

from earmark_data.batching import Batch
from earmark_models.bundle import choose_device
from earmark_models.encoders.speech import SpeechEncoder
from earmark_models.encoders.tunable import TunableEncoder
from earmark_training.config import build_parser, parse
from earmark_training.ranks import build_trainer
from earmark_training.run import lightning_tamed

WARM_UP = 2
_LARGE = {"hidden_size": 1024, "num_attention_heads": 16, "intermediate_size": 4096}
_LARGE |= {"num_hidden_layers": 24, "do_stable_layer_norm": True}
_LAYER_NORM = {"feat_extract_norm": "layer"}
ARCHITECTURES: dict[str, dict[str, Any]] = {
    "facebook/wav2vec2-base-960h": {"model_type": "wav2vec2", "num_hidden_layers": 12},
    "facebook/wav2vec2-xls-r-300m": {
        "model_type": "wav2vec2",
        "conv_bias": True,
        **_LARGE,
        **_LAYER_NORM,
    },
    "microsoft/wavlm-large": {"model_type": "wavlm", **_LARGE, **_LAYER_NORM},
}
RANDOM_MODELS = {
    "tts/adversarial": [
        "--model.synthesiser=earmark_models.tts.f5.F5TTS",
        "--model.vocoder=earmark_models.tts.bigvgan.BigVGAN",
    ]
}


class Step(NamedTuple):
    clips: int
    audio: float
    waited: float
    took: float  # waiting included
    warm: bool


class Stopwatch(Callback):
    """Stops the run when another step would pass the deadline, which a slow set-up puts off."""

    def __init__(self, deadline: float, sample_rate: int) -> None:
        self.deadline, self.sample_rate = deadline, sample_rate
        self.steps: list[Step] = []

    def on_train_start(self, trainer: Trainer, task: LightningModule) -> None:
        self.began = self.ended = time.perf_counter()
        self.deadline = max(self.deadline, self.began + 2)

    def on_train_batch_start(self, trainer: Trainer, task: LightningModule, *_: Any) -> None:
        self.started = time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, task: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        if task.device.type == "cuda":
            torch.cuda.synchronize()
        now = time.perf_counter()
        if isinstance(batch, Batch):
            seconds = batch.durations + (batch.augmented.durations if batch.augmented else [])
        else:
            seconds = [len(pair.target.audio) / self.sample_rate for pair in batch]
        warm = index > 0 and len(self.steps) >= WARM_UP
        waited, took, self.ended = self.started - self.ended, now - self.ended, now
        self.steps.append(Step(len(seconds), sum(seconds), waited, took, warm))
        # The first step is slow for reasons that the next does not share.
        trainer.should_stop |= now + took * (len(self.steps) > 1) > self.deadline


def _encoders(config: Any) -> Iterator[Namespace]:
    if isinstance(config, Namespace):
        if config.get("name") in ARCHITECTURES and "architecture" in config:
            yield config
        for value in vars(config).values():
            yield from _encoders(value)


def _leave_empty(encoder: Namespace) -> None:
    model, layer = ARCHITECTURES[encoder.name], encoder.get("layer", encoder.get("layers"))
    depth = max(layer) if isinstance(layer, list) else layer
    depth = model["num_hidden_layers"] if depth is None else max(depth, 1)
    encoder.architecture = {
        "model": {**model, "num_hidden_layers": depth},
        "front_end": {"sampling_rate": 16_000, "do_normalize": True},
    }


@torch.no_grad()
def _randomise(encoder: torch.nn.Module) -> None:
    torch.manual_seed(0)  # so that recipes on one encoder share its features
    for name, weight in encoder.named_parameters():
        if weight.ndim > 1:
            weight.normal_(0, weight[0].numel() ** -0.5)
        else:
            weight.fill_(name.endswith("weight"))


def measure(words: Sequence[str], steps: int, seconds: float, random: bool) -> str:
    start, parser = time.perf_counter(), build_parser()
    config = parse(parser, [*words, "--out=unused"])
    empty = list(_encoders(config.model)) if random else []
    for encoder in empty:
        _leave_empty(encoder)
    built = parser.instantiate(config)
    task, data = built.model, built.data
    watch = Stopwatch(start + seconds - 1, task.input_spec().sample_rate)  # 1 s to shut down
    options = built.trainer.as_dict() | {"devices": 1, "strategy": "auto", "callbacks": [watch]}
    options |= {"max_steps": steps + WARM_UP, "max_epochs": -1, "limit_val_batches": 0}
    options |= dict.fromkeys(("logger", "enable_progress_bar", "enable_checkpointing"), False)
    trainer = build_trainer(**options, use_distributed_sampler=False)
    for module in task.modules():
        if empty and isinstance(module, SpeechEncoder | TunableEncoder):
            _randomise(module.to(trainer.strategy.root_device))
    data.bind(task.input_spec(), config.seed)
    with lightning_tamed():
        trainer.fit(task, datamodule=data)
    warm = [step for step in watch.steps if step.warm]
    timed = warm or watch.steps[-1:]
    clips, audio, waited, took, _ = map(sum, zip(*timed, strict=True))
    memory = torch.cuda.max_memory_allocated() / 2**30 if torch.cuda.is_available() else 0
    return (
        f"{clips / took:.1f} clips/s, {audio / took:.1f} audio s/s, waits {waited / took:.1%}; "
        f"{len(timed)} {'steps' if warm else 'step of the warm-up'}, batch {data.batch_size}, "
        f"{data.num_workers} workers, {trainer.precision}, {memory:.1f} GiB on the GPU; "
        f"set-up {watch.began - start:.1f} s, in all {time.perf_counter() - start:.1f} s"
    )


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="+", help="each a name, and any options of its own")
    parser.add_argument("--train", required=True)
    parser.add_argument("--dev", required=True, help="small, since a probe encodes it too")
    parser.add_argument("--options", default="", help="of `earmark fit`, for every recipe")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--seconds", type=float, default=15, help="for each, with its set-up")
    parser.add_argument("--random-weights", action="store_true", help="and no downloads")
    given, failures = parser.parse_args(arguments), 0
    print(torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU", torch.__version__)
    # What only the first recipe would pay for.
    _ = transformers.Wav2Vec2Model, transformers.WavLMModel, choose_device(None)
    for recipe in given.recipes:
        name, *own = shlex.split(recipe)
        words = ["--config", name, f"--data.train={given.train}", f"--data.dev={given.dev}"]
        words += RANDOM_MODELS.get(name, []) if given.random_weights else []
        words += [*shlex.split(given.options), *own]
        try:
            result = measure(words, given.steps, given.seconds, given.random_weights)
        except Exception as error:
            result, failures = f"FAILED, {type(error).__name__}: {error}", failures + 1
        print(f"{recipe}: {result}", flush=True)
        gc.collect()
        if torch.cuda.is_available():
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
    return min(failures, 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["EARMARK_CACHE"]:
        raise SystemExit(main())
