"""The vocoders and synthesisers that are traced, opened from what the user names."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from jsonargparse import ArgumentError, ArgumentParser

from earmark_core.errors import EarmarkError
from earmark_models.bundle import Bundle
from earmark_models.component import Component
from earmark_models.provenance import DataSeen
from earmark_models.tts.interfaces import Synthesiser, Vocoder
from earmark_tracing.conditions import OTHER_VOCODER
from earmark_tracing.makers import PAPER_RATE, Folder, Maker, Model, trained_on

# A bundle, a folder of audio, a class path, `class_path` with `init_args`, or the model itself.
Spec = str | Path | Mapping[str, Any] | Bundle | Component

_SHORT_NAMES = {"griffin-lim": "earmark_models.tts.griffin_lim.GriffinLim"}


@dataclass(frozen=True)
class Systems:
    """`others` are further vocoders, by name, to compare with the synthesisers' own."""

    vocoder: Maker | None = None
    base: Maker | None = None
    tuned: Maker | None = None
    others: Mapping[str, Maker] = field(default_factory=dict)
    tuned_name: str = "FT"

    @classmethod
    def open(
        cls,
        vocoder: Spec | None = None,
        base: Spec | None = None,
        tuned: Spec | None = None,
        others: Mapping[str, Spec] | None = None,
        device: str | None = None,
    ) -> "Systems":
        if bad := [name for name in others or {} if not re.fullmatch(r"[\w-]+", name)]:
            raise EarmarkError(f"name a vocoder with letters, digits and dashes, not {bad[0]!r}")
        own = None if vocoder is None else open_vocoder(vocoder, device)
        first, second = (
            None if spec is None else _open_synthesiser(spec, device, own) for spec in (base, tuned)
        )
        more = {name: open_vocoder(spec, device) for name, spec in (others or {}).items()}
        return cls(own, first, second, more)

    def by_condition(self) -> dict[str, Maker]:
        rate = self.vocoder.model.sample_rate if isinstance(self.vocoder, Model) else PAPER_RATE
        others = {OTHER_VOCODER + name: maker for name, maker in self.others.items()}
        every = {"R": Maker(rate), "V": self.vocoder, **others, "T": self.base}
        every[self.tuned_name] = self.tuned
        return {name: maker for name, maker in every.items() if maker}

    def learnt_from(self) -> list[DataSeen]:
        """As far as their bundles tell."""
        given = [own.given for own in self.by_condition().values() if isinstance(own, Model)]
        return [data for own in given if isinstance(own, Bundle) for data in trained_on(own)]


def _open_maker(spec: Spec, device: str | None = None, vocoder: Maker | None = None) -> Maker:
    if isinstance(spec, Bundle | Component):
        return Model(spec, device, vocoder)
    text = json.dumps(spec, default=str) if isinstance(spec, Mapping) else str(spec)
    if "{" in text or not (path := Path(text)).is_dir():
        what = "bundle, folder of audio, or class of a vocoder or synthesiser"
        return Model(build(text, Vocoder, Synthesiser, what=what), device, vocoder)
    if any((path / name).exists() for name in ("bundle.json", "run.json")):
        return Model(Bundle(path), device, vocoder)
    return Folder(path)


def open_vocoder(spec: Spec, device: str | None = None) -> Maker:
    maker = _open_maker(spec, device)
    if isinstance(maker, Model) and maker.speaks:
        raise EarmarkError(f"{maker.name} is a synthesiser, where a vocoder is wanted")
    return maker


def _open_synthesiser(spec: Spec, device: str | None, vocoder: Maker | None) -> Maker:
    maker = _open_maker(spec, device, vocoder)
    if isinstance(maker, Model) and not maker.speaks:
        raise EarmarkError(f"{maker.name} is a vocoder, where a synthesiser is wanted")
    return maker


def build(text: str, *kinds: Any, what: str) -> Any:
    """An instance from a class path, or from YAML with `class_path` and `init_args`."""
    for short, class_path in _SHORT_NAMES.items():
        text = re.sub(rf'^{short}$|(?<=class_path: ){short}|(?<=path": "){short}', class_path, text)
    parser = ArgumentParser(exit_on_error=False)
    parser.add_subclass_arguments(kinds, "model")
    try:
        config = parser.parse_args([f"--model={text}"])
    except ArgumentError as error:
        raise EarmarkError(f"{text} is no {what}: {error}") from None
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # every rank must build the same model
        return parser.instantiate(config).model
