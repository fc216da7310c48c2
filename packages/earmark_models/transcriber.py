"""Transcripts from Whisper, for the aligners and the word error rate."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from earmark_audio.alignment.units import SAMPLE_RATE
from earmark_core.errors import EarmarkError
from earmark_core.units import Waveform
from earmark_models.bundle import choose_device
from earmark_models.encoders.pretrained import quiet

_WINDOW = 30  # seconds, to which Whisper pads every input
# whisper-tiny does as well on short English clips in half its window. In a third, it loops.
_SHORT_WINDOW, _SHORT_CLIP, _TINY_WIDTH = 15, 5, 384
_POSITIONS_PER_SECOND = 50
_TOKENS_PER_SECOND = {"en": 7, None: 7}
_OTHER_TOKENS_PER_SECOND = 14  # other scripts take more tokens a word
_SPARE_TOKENS = 10
_NOT_ENGLISH = 0.01  # language detection is unsure of short clips, so English gets the doubt
_BATCH = 16


class Transcript(NamedTuple):
    text: str
    language: str


class Transcriber:
    """Greedy decoding with a Whisper model from the hub or a folder."""

    def __init__(self, name: str, device: str | None = None, shorten: bool = True) -> None:
        self.name, self.device = name, choose_device(device)
        try:
            with quiet():
                self.processor = transformers.WhisperProcessor.from_pretrained(name)
                model, report = transformers.WhisperForConditionalGeneration.from_pretrained(
                    name, dtype=torch.float32, output_loading_info=True
                )
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise EarmarkError(f"cannot load the Whisper model {name!r}: {error}") from None
        if report["missing_keys"]:
            raise EarmarkError(f"{name} is not a whole Whisper model")
        self.model = model.to(self.device).eval()
        self._positions = model.get_encoder().embed_positions.weight.detach()
        self._shorten = shorten and model.config.d_model == _TINY_WIDTH
        tokens = getattr(model.generation_config, "lang_to_id", None) or {}
        self._language_tokens = {token.strip("<|>"): number for token, number in tokens.items()}

    def transcribe(self, clips: Sequence[Waveform], language: str | None) -> list[Transcript]:
        """Transcribe 16 kHz clips. With no language, each clip's own is detected."""
        if language and language not in (self._language_tokens or {"en"}):
            raise EarmarkError(f"{self.name} does not know the language {language!r}")
        pieces = [(owner, piece) for owner, clip in enumerate(clips) for piece in _pieces(clip)]
        short = self._shorten and language in ("en", None)
        done: dict[int, Transcript] = {}
        for window, longest in [(_SHORT_WINDOW, _SHORT_CLIP)] * short + [(_WINDOW, _WINDOW)]:
            sizes = {n: len(piece) for n, (_, piece) in enumerate(pieces) if n not in done}
            fitting = [n for n in sizes if sizes[n] <= longest * SAMPLE_RATE]
            waiting = sorted(fitting, key=sizes.__getitem__)
            for start in range(0, len(waiting), _BATCH):
                batch = waiting[start : start + _BATCH]
                results = self._decode([pieces[n][1] for n in batch], language, window)
                for n, (transcript, doubtful) in zip(batch, results, strict=True):
                    if window == _WINDOW or not doubtful:
                        done[n] = transcript
        parts = defaultdict(list)
        for n, (owner, _) in enumerate(pieces):
            parts[owner].append(done[n])
        return [Transcript(" ".join(t.text for t in p), p[0].language) for p in parts.values()]

    @torch.inference_mode()
    def _decode(
        self, clips: list[Waveform], language: str | None, window: int
    ) -> Iterator[tuple[Transcript, bool]]:
        """Each clip's transcript, and whether it shows signs of failure."""
        rate = _TOKENS_PER_SECOND.get(language, _OTHER_TOKENS_PER_SECOND)
        caps = [_SPARE_TOKENS + rate * len(clip) // SAMPLE_RATE for clip in clips]
        with quiet():
            encoded = self._encode(clips, window)
            languages = [language] * len(clips) if language else self._detect(encoded)
            prompt = {"language": languages, "task": "transcribe"} if self._language_tokens else {}
            tokens = self.model.generate(
                encoder_outputs=encoded,
                max_new_tokens=max(caps),
                num_beams=1,
                force_unique_generate_call=True,
                **prompt,
            )
            end = self.processor.tokenizer.eos_token_id  # special tokens follow it
            for row, cap, spoken in zip(tokens.tolist(), caps, languages, strict=True):
                words = [token for token in row if token < end][:cap]
                text = self.processor.tokenizer.decode(words).strip()
                foreign = spoken != (language or "en")
                yield Transcript(text, spoken), len(words) == cap or foreign or _is_doubtful(text)

    def _encode(self, clips: list[Waveform], window: int) -> Any:
        features = self.processor.feature_extractor(
            clips, sampling_rate=SAMPLE_RATE, max_length=window * SAMPLE_RATE, return_tensors="pt"
        ).input_features
        encoder, count = self.model.get_encoder(), window * _POSITIONS_PER_SECOND
        encoder.embed_positions = nn.Embedding.from_pretrained(self._positions[:count])
        encoder.config.max_source_positions = count
        return encoder(features.to(self.device))

    def _detect(self, encoded: Any) -> list[str]:
        count, names = len(encoded.last_hidden_state), list(self._language_tokens)
        if not names:
            return ["en"] * count
        start = torch.full((count, 1), self.model.config.decoder_start_token_id, device=self.device)
        logits: Tensor = self.model(encoder_outputs=encoded, decoder_input_ids=start).logits
        chances = logits[:, 0, list(self._language_tokens.values())].softmax(-1).cpu()
        english = names.index("en")
        return [names[int(p.argmax()) if p[english] < _NOT_ENGLISH else english] for p in chances]


def _is_doubtful(text: str) -> bool:
    """Empty, or with a pair of words that comes twice, as when the decoder starts over."""
    words = ["".join(filter(str.isalnum, word)) for word in text.casefold().split()]
    pairs = list(pairwise(words))
    return not any(words) or len(set(pairs)) < len(pairs) or words[1:2] == words[:1]


def _pieces(audio: Waveform) -> Iterator[Waveform]:
    """Pieces that fit the window, cut at the quietest tenth of a second of its last third."""
    limit, step = _WINDOW * SAMPLE_RATE, SAMPLE_RATE // 10
    earliest = limit * 2 // 3
    while len(audio) > limit:
        quietest = np.square(audio[earliest:limit]).reshape(-1, step).sum(1).argmin()
        cut = earliest + int(quietest) * step + step // 2
        yield audio[:cut]
        audio = audio[cut:]
    yield audio
