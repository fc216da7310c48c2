"""Whatever turns a genuine utterance into its counterpart: a model, or a folder of audio."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import polars as pl
import torch

from earmark_audio.decode import open_audio, read_audio, resample
from earmark_core.clip import Clip
from earmark_core.errors import EarmarkError, some
from earmark_core.files import digest, file_digest
from earmark_core.units import Waveform
from earmark_data.corpora.tree import Tree
from earmark_data.usable import HAS_TEXT
from earmark_models.bundle import Bundle, choose_device
from earmark_models.component import Component
from earmark_models.provenance import DataSeen
from earmark_models.tts.interfaces import Synthesiser, Vocoder
from earmark_tracing.plan import Plan

PAPER_RATE = 24_000
_LOSSLESS = (".wav", ".flac", ".aif", ".aiff", ".w64", ".wv")


class Maker:
    """The base class only resamples, which is the condition R."""

    name = "resampled"

    def __init__(self, rate: int = PAPER_RATE) -> None:
        self._rate = rate

    def needs(self, ids: Sequence[str]) -> dict[str, pl.Expr]:
        """What a source clip must be like."""
        return {}

    def runs(self, seeds: Sequence[int]) -> Sequence[int | None]:
        """None stands for the one run of a maker that takes no seed."""
        return [None]

    def key(self, plan: Plan, seed: int | None) -> str:
        """Changes with the audio that it makes. It refuses a plan that it cannot follow."""
        return digest(self.name, self._rate)

    def rate(self, plan: Plan, seed: int | None) -> int:
        """The lowest sample rate of that audio."""
        return self._rate

    def make(self, target: Clip, prompt: Clip | None, seed: int | None) -> tuple[Waveform, int]:
        return resample(target.audio, target.sample_rate, self._rate), self._rate


class Folder(Maker):
    """Files named by the ids of their source utterances, perhaps in a folder for each seed."""

    def __init__(self, path: Path) -> None:
        self.path, self.name, self._tree = path, path.resolve().name, Tree(path)

    def needs(self, ids: Sequence[str]) -> dict[str, pl.Expr]:
        stems = {file.stem.casefold() for file in self._tree.media()}
        present = [name for name in ids if name.rpartition("/")[2].casefold() in stems]
        return {f"have a file in {self.path}": pl.col("id").is_in(present)}

    def runs(self, seeds: Sequence[int]) -> Sequence[int | None]:
        found = [seed for seed in seeds if (self.path / f"seed-{seed}").is_dir()]
        if len(found) < len(seeds) and any(self.path.glob("seed-*/")):
            absent = some(f"seed-{seed}" for seed in seeds if seed not in found)
            raise EarmarkError(f"{self.path} has folders for seeds, but not {absent}")
        return [*found] or [None]

    def key(self, plan: Plan, seed: int | None) -> str:
        return digest([*map(file_digest, self._files(plan, seed))])

    def rate(self, plan: Plan, seed: int | None) -> int:
        def of(path: Path) -> int:
            with open_audio(path) as reader:
                return reader.sample_rate

        return min(map(of, self._files(plan, seed)))

    def make(self, target: Clip, prompt: Clip | None, seed: int | None) -> tuple[Waveform, int]:
        path = self._file(target.info.id, seed)
        assert path is not None
        return read_audio(path)

    def _file(self, name: str, seed: int | None) -> Path | None:
        return self._tree.find_media(name if seed is None else f"seed-{seed}/{name}")

    def _files(self, plan: Plan, seed: int | None) -> list[Path]:
        files, missing = [], []
        for name, suffix in plan.utterances.select("id", "suffix").rows():
            if (path := self._file(name, seed)) is None:
                missing.append(name)
            elif path.suffix.lower() not in (*_LOSSLESS, f".{suffix}"):
                raise EarmarkError(
                    f"{path}: its source is {suffix}, so a detector could tell the classes apart "
                    "by the codec; generate WAV or FLAC"
                )
            else:
                files.append(path)
        if missing:
            place = self.path if seed is None else self.path / f"seed-{seed}"
            raise EarmarkError(f"{place} lacks audio for {len(missing)} id(s): {some(missing)}")
        return files


class Model(Maker):
    """A vocoder, or a synthesiser with the vocoder that it needs. Bundles load on first use."""

    def __init__(
        self, given: Bundle | Component, device: str | None, vocoder: Maker | None = None
    ) -> None:
        self.given, self._device, self._vocoder = given, device, vocoder
        if isinstance(given, Bundle):
            self.name = given.manifest["model"]["class_path"].rpartition(".")[2]
            self._identity = digest(given.manifest)
        else:
            self.name = type(given).__name__
            weights = (own.cpu().flatten().view(torch.uint8) for own in given.state_dict().values())
            self._identity = digest(
                str(type(given)), given.init_args(), [digest(own.numpy().data) for own in weights]
            )
        if given.kind not in (Vocoder.kind, Synthesiser.kind):
            raise EarmarkError(f"{self.name} is a {given.kind}, and no vocoder or synthesiser")
        self.speaks = given.kind == Synthesiser.kind

    @cached_property
    def model(self) -> Vocoder | Synthesiser:
        model = self.given
        if isinstance(model, Bundle):
            model = Bundle(model.path, self._device).model(Component)
        assert isinstance(model, Vocoder | Synthesiser)
        if isinstance(model, Synthesiser) and model.mel_kind:
            if isinstance(self._vocoder, Model) and isinstance(self._vocoder.model, Vocoder):
                model.use_vocoder(self._vocoder.model)
            else:
                raise EarmarkError(f"{self.name} needs --vocoder, a model for {model.mel_kind}")
        return model.to(choose_device(self._device)).eval()

    def needs(self, ids: Sequence[str]) -> dict[str, pl.Expr]:
        return HAS_TEXT if self.speaks else {}

    def runs(self, seeds: Sequence[int]) -> Sequence[int | None]:
        return seeds if self.speaks else [None]

    def key(self, plan: Plan, seed: int | None) -> str:
        if not self.speaks:
            return self._identity
        if any(own.prompt is None or own.text is None for own in plan.segments):
            raise EarmarkError(f"{plan.source.path}: {self.name} needs transcripts and speakers")
        vocoder = self._vocoder._identity if isinstance(self._vocoder, Model) else None
        return digest(self._identity, vocoder, seed)

    def rate(self, plan: Plan, seed: int | None) -> int:
        return self.model.sample_rate

    def make(self, target: Clip, prompt: Clip | None, seed: int | None) -> tuple[Waveform, int]:
        model = self.model

        def heard(clip: Clip) -> torch.Tensor:
            audio = resample(clip.audio, clip.sample_rate, model.sample_rate)
            return torch.tensor(audio, device=choose_device(self._device))

        # Each utterance has its own noise, which T and FT share, on any rank and in any order.
        own = int(digest(seed, target.info.id), 16) % 2**31
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            torch.manual_seed(own)
            if isinstance(model, Vocoder):
                audio = model.reconstruct(heard(target))
            else:
                assert prompt and prompt.info.text and target.info.text
                audio = model.speak(target.info.text, heard(prompt), prompt.info.text, own)
        return audio.float().cpu().numpy(), model.sample_rate


def trained_on(bundle: Bundle) -> list[DataSeen]:
    return [data for data in bundle.data_seen() if data.role == "train"]
