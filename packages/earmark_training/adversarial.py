"""Tuning F5-TTS against discriminators that hear it through a frozen vocoder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, distributed, nn
from torch.optim import Optimizer

from earmark_core.errors import EarmarkError
from earmark_data.datamodules import InputSpec
from earmark_data.speech_pairs import SpeechPair
from earmark_models.bundle import Bundle
from earmark_models.tts.discriminators import Discriminators, feature_matching, least_squares
from earmark_models.tts.f5 import F5TTS, Cue
from earmark_models.tts.interfaces import MelVocoder
from earmark_training.flow_matching import SynthesiserTask


class AdversarialTask(SynthesiserTask):
    """Least squares and feature matching, back-propagated through the vocoder and the sampler.

    Real clips pass through the vocoder too, so that only the mel's origin differs. No detector
    takes part, and no checkpoint is chosen: the run's model is the last.

    Args:
        synthesiser: The bundle to tune.
        vocoder: A bundle, or the class of a vocoder that has no weights.
        discriminators: By default five by period and three by resolution.
        lr: The synthesiser's learning rate.
        discriminator_lr: The discriminators'.
        warm_up: Updates over which both rise; then they stay.
        betas: AdamW's.
        weight_decay: AdamW's.
        matching_weight: Of feature matching.
        steps: Euler steps in training; by default the synthesiser's own.
        backprop_steps: If set, gradients pass through only this many of the last steps.
        clips_at_once: How many of a device's clips are sampled together. It bounds the memory,
            and leaves the result alone.
        precision: Of the transformer's blocks; `auto` is bfloat16 on GPUs that have it.
        bundle_every: Updates between the bundles left in OUT/checkpoints.
    """

    def __init__(
        self,
        synthesiser: F5TTS | Path | None = None,
        vocoder: MelVocoder | Path | None = None,
        discriminators: Discriminators | None = None,
        lr: float = 1e-6,
        discriminator_lr: float = 1e-5,
        warm_up: int = 200,
        betas: tuple[float, float] = (0.8, 0.99),
        weight_decay: float = 0.01,
        matching_weight: float = 2.0,
        steps: int | None = None,
        backprop_steps: int | None = None,
        clips_at_once: int = 2,
        precision: Literal["auto", "float32", "bfloat16"] = "auto",
        bundle_every: int = 200,
    ) -> None:
        if synthesiser is None or vocoder is None:
            raise EarmarkError("give the bundles --model.synthesiser and --model.vocoder")
        counts = {"steps": steps, "backprop_steps": backprop_steps, "clips_at_once": clips_at_once}
        for name, count in {**counts, "bundle_every": bundle_every}.items():
            if count is not None and count < 1:
                raise EarmarkError(f"{name} must be at least 1, not {count}")
        super().__init__(synthesiser)
        if isinstance(vocoder, Path):
            bundle = Bundle(vocoder, "cpu")
            self.origin["vocoder"], vocoder = bundle.manifest["weights"], bundle.model(MelVocoder)
        self.synthesiser.use_vocoder(vocoder)
        self.vocoder = vocoder.requires_grad_(False).eval()
        self.discriminators = discriminators or Discriminators()
        self.rates, self.warm_up = (lr, discriminator_lr), warm_up
        self.betas, self.weight_decay, self.matching_weight = betas, weight_decay, matching_weight
        self.steps, self.backprop_steps, self.clips_at_once = steps, backprop_steps, clips_at_once
        self.precision, self.bundle_every = precision, bundle_every
        self.automatic_optimization = False

    def input_spec(self) -> InputSpec:
        return replace(super().input_spec(), speech="prompted")

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if self.trainer.precision not in ("32-true", "64-true", "bf16-mixed"):
            raise EarmarkError("this task keeps float32 state; set --model.precision instead")

    def configure_optimizers(self) -> list[Optimizer]:
        fused = self.synthesiser.device.type == "cuda"
        return [
            torch.optim.AdamW(
                model.parameters(), lr, self.betas, weight_decay=self.weight_decay, fused=fused
            )
            for model, lr in zip((self.synthesiser, self.discriminators), self.rates, strict=True)
        ]

    def training_step(self, pairs: Sequence[SpeechPair], _index: int) -> None:
        # Lightning counts the steps of each optimiser that it wraps, and an update should be one.
        wrapped: Any = self.optimizers()
        optimisers = wrapped[0], self.trainer.optimizers[1]
        share = min(1, (self.global_step + 1) / max(1, self.warm_up))
        for optimiser, lr in zip(self.trainer.optimizers, self.rates, strict=True):
            optimiser.param_groups[0]["lr"] = share * lr
        with torch.autocast(self.synthesiser.device.type, enabled=False):  # see `precision`
            losses = self.update(pairs, *optimisers)
        logged = {f"train/{name}": loss for name, loss in losses.items()}
        self.log_dict({**logged, "train/lr": share * self.rates[0]}, True, batch_size=len(pairs))

    def update(
        self, pairs: Sequence[SpeechPair], of_synthesiser: Optimizer, of_discriminators: Optimizer
    ) -> dict[str, float]:
        """Step the discriminators and then the synthesiser. Returns the global batch's losses.

        Every clip weighs the same and is heard alone, so no padding reaches a loss. Gradients
        gather over several backward passes, which DDP's reducer cannot follow; it stays idle,
        and the ranks add up their gradients before each step.
        """
        self.zero_grad()
        clips = torch.tensor(float(len(pairs)), device=self.synthesiser.device)
        _add_up([clips])
        cues, reals = zip(*map(self.prepare, pairs), strict=True)
        size, seeds = self.clips_at_once, [pair.seed for pair in pairs]
        parts = [slice(start, start + size) for start in range(0, len(pairs), size)]
        mels = [mel for part in parts for mel in self._generate(cues[part], seeds[part])]
        losses = clips.new_zeros(3)

        self.discriminators.requires_grad_(True)
        for mel, real in zip(mels, reals, strict=True):
            fake = self.vocoder(mel.detach()[None])
            for waveform, target in ((real, 1), (fake, 0)):
                loss = least_squares(self.discriminators(waveform), target) / clips
                loss.backward()
                losses[0] += loss.detach()
        _step(self.discriminators, of_discriminators)

        # Stopping at the mel frees each clip's vocoder graph before the sampler needs the room.
        self.discriminators.requires_grad_(False)
        of_mels = []
        for mel, real in zip(mels, reals, strict=True):
            gradient, both = self._judge(mel.detach().requires_grad_(), real)
            of_mels.append(gradient / clips)
            losses[1:] += both / clips
        self.discriminators.requires_grad_(True)
        for part in parts:
            torch.autograd.backward(mels[part], of_mels[part])
        _step(self.synthesiser, of_synthesiser)
        _add_up([losses])
        return dict(zip(("discriminator", "adversarial", "matching"), losses.tolist(), strict=True))

    @torch.no_grad()
    def prepare(self, pair: SpeechPair) -> tuple[Cue, Tensor]:
        """A cue for as many frames as the real mel has, and that mel vocoded, as [1, samples]."""
        target, prompt = pair.target, pair.prompt
        assert prompt is not None
        frames = len(self.synthesiser.mel(target.audio))
        cue = self.synthesiser.cue(target.text, prompt.audio, prompt.text, frames)
        # The synthesiser speaks at the level of the louder prompt, so the real clip follows it.
        return cue, self.vocoder(self.synthesiser.mel(target.audio * cue.gain)[None])

    def _generate(self, cues: Sequence[Cue], seeds: Sequence[int]) -> list[Tensor]:
        reduced = self.precision == "bfloat16" or (
            self.precision == "auto"
            and self.synthesiser.device.type == "cuda"
            and torch.cuda.is_bf16_supported(including_emulation=False)
        )
        return self.synthesiser.generate(cues, seeds, self.steps, self.backprop_steps, reduced)

    def _judge(self, mel: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient of one clip's loss at its mel, and the loss's two parts."""
        heard = self.discriminators(self.vocoder(mel[None]))
        adversarial = least_squares(heard, 1)
        matching = feature_matching(self.discriminators(real), heard)
        (gradient,) = torch.autograd.grad(adversarial + self.matching_weight * matching, mel)
        return gradient, torch.stack([adversarial, matching]).detach()


def _step(model: nn.Module, optimiser: Optimizer) -> None:
    gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
    _add_up(gradients)
    if not nn.utils.get_total_norm(gradients).isfinite():
        name = type(model).__name__
        raise EarmarkError(f"training diverged: {name}'s gradient is not finite; lower the rates")
    optimiser.step()


def _add_up(tensors: Sequence[Tensor]) -> None:
    """Over all ranks, in place."""
    if distributed.is_available() and distributed.is_initialized():
        for work in [distributed.all_reduce(tensor, async_op=True) for tensor in tensors]:
            work.wait()
