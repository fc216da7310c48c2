"""F5-TTS: a flow from noise to the mel that continues a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from earmark_core.errors import EarmarkError
from earmark_models.detector import valid_mask
from earmark_models.tts.dit import POSITION_GROUPS, DiT
from earmark_models.tts.euler import integrate, time_grid
from earmark_models.tts.interfaces import Synthesiser
from earmark_models.tts.mel import MelKind, MelSpectrogram
from earmark_models.tts.text import PRINTABLE, characters

Variant = Literal["bigvgan", "vocos", "v1"]

LONGEST = 8192  # frames of prompt and speech together, as in the original: 87 s at 24 kHz
_PROMPT_RMS = 0.1
_SILENT_RMS = 1e-6
_HIDDEN_SHARE = 0.7  # at least, of each clip in training
_DROP_PROMPT, _DROP_BOTH = 0.3, 0.2


@dataclass(frozen=True)
class Cue:
    """A text and a prompt, ready to be spoken."""

    tokens: Tensor  # [count], of both texts
    prompt: Tensor  # [frames, bands]
    frames: int  # to generate
    gain: float  # by which the prompt was made louder


class F5TTS(Synthesiser):
    """F5-TTS, by default at its released size.

    Args:
        variant: `bigvgan` and `vocos` are the first release, by their mels. `v1` has vocos mels,
            rotary positions in every head, and masked fillers.
        vocabulary: The tokens, starting with a space; by default printable ASCII.
        sample_rate: Of the audio.
        n_fft: The mel window's length in samples.
        hop: Samples between frames.
        bands: Mel bands.
        width: Of the transformer.
        depth: Its blocks.
        heads: Its attention heads.
        text_width: Of the text encoder.
        text_depth: Its blocks.
        steps: Euler steps.
        guidance: The strength of classifier-free guidance.
        sway: Below 0, steps crowd towards the noise.
        lower_capitals: Whether to lower a text that is all capitals, as LibriSpeech's are.
    """

    mel_kind: MelKind

    def __init__(
        self,
        variant: Variant = "bigvgan",
        vocabulary: list[str] | None = None,
        sample_rate: int = 24_000,
        n_fft: int = 1024,
        hop: int = 256,
        bands: int = 100,
        width: int = 1024,
        depth: int = 22,
        heads: int = 16,
        text_width: int = 512,
        text_depth: int = 4,
        steps: int = 32,
        guidance: float = 2.0,
        sway: float = -1.0,
        lower_capitals: bool = True,
    ) -> None:
        super().__init__()
        if (
            min(heads, steps) < 1
            or width % POSITION_GROUPS
            or width % (2 * heads)
            or text_width % 2
        ):
            raise EarmarkError(
                f"F5TTS needs a width that {POSITION_GROUPS} and twice the heads divide, "
                "an even text_width, and at least one step"
            )
        self.steps, self.guidance, self.sway = steps, guidance, sway
        self.sample_rate, self.lower_capitals = sample_rate, lower_capitals
        self.mel_kind = MelKind(
            "bigvgan" if variant == "bigvgan" else "vocos", sample_rate, n_fft, hop, bands
        )
        self.mel = MelSpectrogram(self.mel_kind)
        tokens, v1 = vocabulary or PRINTABLE, variant == "v1"
        self._tokens = {token: number for number, token in enumerate(tokens, 1)}
        self.dit = DiT(
            len(tokens), bands, width, depth, heads, heads if v1 else 1, text_width, text_depth, v1
        )

    def tokenise(self, *texts: str) -> list[int]:
        """The texts, joined. A character outside the vocabulary becomes a space."""
        joined = "".join(t.lower() if self.lower_capitals and t.isupper() else t for t in texts)
        return [self._tokens.get(character, 1) for character in characters(joined)]

    @torch.no_grad()
    def speak(self, text: str, prompt: Tensor, prompt_text: str, seed: int) -> Tensor:
        if self.vocoder is None:
            raise EarmarkError(f"this F5TTS needs a vocoder that takes {self.mel_kind}")
        if not _rms(prompt) > _SILENT_RMS:
            raise EarmarkError("the prompt is silent")
        cue = self.cue(text, prompt, prompt_text)
        (mel,) = self.generate([cue], [seed])
        return self.vocoder(mel[None].to(self.vocoder.device))[0] / cue.gain

    def cue(self, text: str, prompt: Tensor, prompt_text: str, frames: int | None = None) -> Cue:
        """By default the speech takes as many frames for each byte of text as the prompt does."""
        if not (text.strip() and prompt_text.strip()):
            raise EarmarkError("F5TTS needs a text to speak, and the prompt's transcript")
        level = _rms(prompt)
        gain = _PROMPT_RMS / level if _SILENT_RMS < level < _PROMPT_RMS else 1.0
        mel = self.mel(prompt * gain)
        prompt_text += " " * prompt_text[-1].isascii()
        tokens = self.tokenise(prompt_text, text)
        if frames is None:
            frames = int(len(mel) / len(prompt_text.encode()) * len(text.encode()))
            frames = max(frames, len(tokens) + 1 - len(mel), 2)  # one frame makes no samples
        if len(mel) + frames > LONGEST:
            raise EarmarkError(
                f"the prompt and the speech would take {len(mel) + frames} frames, "
                f"and F5TTS takes {LONGEST}; shorten them"
            )
        return Cue(torch.tensor(tokens, device=mel.device), mel, frames, gain)

    def generate(
        self,
        cues: Sequence[Cue],
        seeds: Sequence[int],
        steps: int | None = None,
        backprop_steps: int | None = None,
        bfloat16: bool = False,
    ) -> list[Tensor]:
        """The mel [frames, bands] that follows each prompt, with gradients and without dropout."""
        totals = [len(cue.prompt) + cue.frames for cue in cues]
        noise = _padded(
            [self.noise(total, seed) for total, seed in zip(totals, seeds, strict=True)]
        )
        prompts = _padded([F.pad(cue.prompt, (0, 0, 0, cue.frames)) for cue in cues])
        tokens, mask = self._lay_out([cue.tokens for cue in cues], totals)
        branches = 2 if self.guidance else 1  # the second knows neither prompt nor text
        guided = torch.arange(branches * len(cues), device=self.device) < len(cues)
        mask = mask.repeat(branches, 1)
        prompts = prompts.repeat(branches, 1, 1) * guided[:, None, None]
        context = self.dit.context(prompts, tokens.repeat(branches, 1), mask, guided)
        padding, guidance = mask if len(set(totals)) > 1 else None, self.guidance

        def velocity(state: Tensor, context: Tensor, modulations: Tensor) -> Tensor:
            states = state.repeat(branches, 1, 1)
            both = self.dit(states, context, modulations[None], padding, bfloat16=bfloat16)
            return both[: len(state)] * (1 + guidance) - both[-len(state) :] * guidance

        times = time_grid(steps or self.steps, self.sway)
        rows = self.dit.modulations(noise.new_tensor(times[:-1]))
        sizes = [end - start for start, end in pairwise(times)]
        weights = list(self.dit.parameters())
        mels = integrate(velocity, noise, context, rows, sizes, weights, backprop_steps)
        return [mel[len(c.prompt) : n] for mel, c, n in zip(mels, cues, totals, strict=True)]

    def noise(self, frames: int, seed: int) -> Tensor:
        """Drawn on the CPU, so that a seed means the same on every device."""
        generator = torch.Generator().manual_seed(seed)
        shape = (frames, self.mel_kind.bands)
        drawn = torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")
        return drawn.to(self.mel.window)

    def flow_loss(
        self, mels: Sequence[Tensor], texts: Sequence[str], seeds: Sequence[int], dropout: float = 0
    ) -> tuple[Tensor, Tensor]:
        """The squared error of the velocity, summed over each clip's hidden span; and its frames.

        The noise, the time, the span and what is dropped depend on the clip's seed alone.
        """
        noises, prompts, spans, times, with_text = [], [], [], [], []
        for mel, seed in zip(mels, seeds, strict=True):
            generator = torch.Generator().manual_seed(seed + 1)
            share, place, time, one, both = torch.rand(5, generator=generator).tolist()
            size = max(1, int(len(mel) * (_HIDDEN_SHARE + (1 - _HIDDEN_SHARE) * share)))
            offsets = torch.arange(len(mel), device=mel.device) - int((len(mel) - size) * place)
            spans.append((offsets >= 0) & (offsets < size))
            prompts.append(mel * ~spans[-1][:, None] * (one >= _DROP_PROMPT and both >= _DROP_BOTH))
            noises.append(self.noise(len(mel), seed))
            times.append(time)
            with_text.append(both >= _DROP_BOTH)
        target, noise, hidden = _padded(mels), _padded(noises), _padded(spans)
        spelt = [torch.tensor(self.tokenise(text), device=self.device) for text in texts]
        tokens, mask = self._lay_out(spelt, [len(mel) for mel in mels])
        context = self.dit.context(_padded(prompts), tokens, mask, mask.new_tensor(with_text))
        when = target.new_tensor(times)
        noisy = noise.lerp(target, when[:, None, None])
        velocity = self.dit(noisy, context, self.dit.modulations(when), mask, dropout)
        errors = (velocity - (target - noise)).square().mean(-1)
        return (errors * hidden).sum(), hidden.sum().to(errors.dtype)

    def _lay_out(self, tokens: Sequence[Tensor], frames: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Tokens cut or filled to each clip's frames, and the mask of those frames."""
        fitted = [F.pad(own, (0, n - len(own))) for own, n in zip(tokens, frames, strict=True)]
        return _padded(fitted), valid_mask(torch.tensor(frames, device=self.device), max(frames))


def _padded(sequences: Sequence[Tensor]) -> Tensor:
    return pad_sequence(list(sequences), batch_first=True)


def _rms(waveform: Tensor) -> float:
    return float(waveform.square().mean().sqrt())
