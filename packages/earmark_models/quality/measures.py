"""One figure for a corpus of generated speech: its naturalness, voice or intelligibility."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.text import word_error_rate

from earmark_audio.alignment.units import SAMPLE_RATE
from earmark_audio.decode import resample
from earmark_core.errors import EarmarkError
from earmark_core.units import Seconds, Waveform
from earmark_models.bundle import Bundle
from earmark_models.quality.ecapa import EcapaTdnn
from earmark_models.quality.utmos import UtmosNetwork
from earmark_models.threads import spread
from earmark_models.transcriber import Transcriber

_SHORTEST: Seconds = 0.05
_CLIPS_AT_ONCE = 64


@dataclass(frozen=True)
class Item:
    """Generated speech, the prompt whose voice it should have, and what it should say."""

    audio: Waveform
    sample_rate: int
    prompt: Waveform
    prompt_rate: int
    text: str
    id: str = ""  # for error messages


class Measure(Protocol):
    name: str
    higher_is_better: bool
    method: str  # how the figure comes about, for a report to record

    def measure(self, items: Sequence[Item]) -> float:
        """The figure for all the items together."""


class Utmos:
    """The mean predicted opinion score.

    Args:
        bundle: What `earmark import utmos` made.
        device: By default the GPU, if there is one.
    """

    name, higher_is_better = "UTMOS", True

    def __init__(self, bundle: Path, device: str | None = None) -> None:
        self.bundle, self.device = bundle, device
        self.method = "mean UTMOS22 strong score"

    @cached_property
    def network(self) -> UtmosNetwork:
        return Bundle(self.bundle, self.device).model(UtmosNetwork)

    def measure(self, items: Sequence[Item]) -> float:
        return fmean(map(float, _outputs(self.network, items)))


class SpeakerSimilarity:
    """The mean cosine between the voices of a clip and of its prompt.

    Args:
        bundle: What `earmark import ecapa` made.
        device: By default the GPU, if there is one.
    """

    name, higher_is_better = "Similarity", True

    def __init__(self, bundle: Path, device: str | None = None) -> None:
        self.bundle, self.device = bundle, device
        self.method = "mean cosine between the ECAPA-TDNN embeddings of clip and prompt"

    @cached_property
    def network(self) -> EcapaTdnn:
        return Bundle(self.bundle, self.device).model(EcapaTdnn)

    def measure(self, items: Sequence[Item]) -> float:
        voices, prompts = (_outputs(self.network, items, prompts) for prompts in (False, True))
        return fmean(torch.cosine_similarity(torch.stack(voices), torch.stack(prompts)).tolist())


class WordErrorRate:
    """All word edits divided by all reference words, for English. It is a share, not a percentage.

    Args:
        model: A Whisper model's Hugging Face id or local folder.
        device: By default the GPU, if there is one.
    """

    name, higher_is_better = "WER", False

    def __init__(self, model: str = "openai/whisper-large-v3", device: str | None = None) -> None:
        self.model, self.device = model, device
        self.method = (
            f"micro-averaged over greedy transcripts by {model}, "
            "with Whisper's English normaliser on both sides"
        )

    @cached_property
    def transcriber(self) -> Transcriber:
        transcriber = Transcriber(self.model, self.device, shorten=False)
        if transcriber.processor.tokenizer.english_spelling_normalizer is None:
            raise EarmarkError(f"{self.model} lacks normalizer.json, which WER needs")
        return transcriber

    def measure(self, items: Sequence[Item]) -> float:
        whisper = self.transcriber
        references = [self._normalised(item.text) for item in items]
        with _full_precision(whisper.device):
            heard = [whisper.transcribe(clips, "en") for clips in _batches(items, SAMPLE_RATE)]
        if not any(references):
            raise EarmarkError("WER needs reference texts, and these have no words")
        return float(word_error_rate([self._normalised(t.text) for t in chain(*heard)], references))

    def _normalised(self, text: str) -> str:
        words = self.transcriber.processor.tokenizer.normalize(text).split()
        return " ".join(word for word in words if word.strip("."))  # it leaves a dot of "..."


@contextmanager
def _full_precision(device: torch.device) -> Iterator[None]:
    """A figure must be the same inside a mixed-precision training run."""
    with torch.inference_mode(), torch.autocast(device.type, enabled=False):
        yield


def _outputs(
    network: UtmosNetwork | EcapaTdnn, items: Sequence[Item], prompts: bool = False
) -> list[Tensor]:
    device, outputs = network.device, list[Tensor]()
    each = spread if device.type == "cpu" else map
    with _full_precision(device):
        for clips in _batches(items, network.sample_rate, prompts):
            outputs += each(network, [torch.tensor(clip, device=device) for clip in clips])
    return outputs


def _batches(items: Sequence[Item], rate: int, prompts: bool = False) -> Iterator[list[Waveform]]:
    """The items' clips or prompts at one rate, a few at a time."""
    if not items:
        raise EarmarkError("there is no speech to measure")
    clips = []
    for number, item in enumerate(items, 1):
        audio, own = (item.prompt, item.prompt_rate) if prompts else (item.audio, item.sample_rate)
        what = f"the {'prompt' if prompts else 'audio'} of {item.id or f'item {number}'}"
        if audio.ndim != 1 or len(audio) < _SHORTEST * own:
            raise EarmarkError(f"{what} is not mono of at least {_SHORTEST} s: {audio.shape}")
        if not np.isfinite(audio).all():
            raise EarmarkError(f"{what} has NaN or infinite samples")
        clips.append(resample(np.ascontiguousarray(audio, np.float32), own, rate))
        if len(clips) == _CLIPS_AT_ONCE or number == len(items):
            yield clips
            clips = []
