"""What an audit is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from jsonargparse import ArgumentError, ArgumentParser

from earmark_core.errors import EarmarkError
from earmark_core.protocols import Transform
from earmark_models.tts.interfaces import Vocoder

SECTIONS = {
    "baseline": "Baseline",
    "shortcuts": "Shortcuts",
    "benign": "Benign processing",
    "short-fakes": "Short fakes",
    "channels": "Channels",
    "time": "Time",
    "vocoder": "Vocoder",
    "own": "Your conditions",
}
FEWEST_CLIPS = 20


@dataclass(frozen=True)
class Settings:
    """The fields are the keys of a config; see docs/audit.md."""

    sections: list[str] | None = None
    only: list[str] | None = None
    quick: bool = False
    channels: list[str] | None = None
    harsh: list[str] | None = None
    deadline: float = 2.0
    coverages: list[float] = field(default_factory=lambda: [0.5, 0.8])
    vocoders: dict[str, Vocoder | str] | None = None
    conditions: dict[str, Transform] = field(default_factory=dict)
    budget: float | None = None  # minutes
    clips: int | None = None
    tolerance: float = 0.05
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("sections", "only", "channels", "harsh"):
            if isinstance(getattr(self, name), str):
                raise EarmarkError(f"{name} is a list, and not one string")
        if unknown := [name for name in self.sections or () if name not in SECTIONS]:
            raise EarmarkError(f"no section is called {unknown[0]!r}; use {', '.join(SECTIONS)}")
        own = self.conditions
        rules = {
            "the budget is a positive number of minutes": self.budget is None
            or 0 < self.budget < float("inf"),
            f"an audit needs {FEWEST_CLIPS} clips at least": self.clips is None
            or self.clips >= FEWEST_CLIPS,
            "give a budget or a number of clips, and not both": not (self.budget and self.clips),
            "the deadline is from 0.25 to 60 seconds": 0.25 <= self.deadline <= 60,
            "coverages are fractions above 0": all(0 < share <= 1 for share in self.coverages),
            "the tolerance is a fraction from 0 to below 0.5": 0 <= self.tolerance < 0.5,
            "the seed is not negative": self.seed >= 0,
            "conditions map names to objects that take (clip, rng)": isinstance(own, Mapping)
            and all(callable(edit) and not isinstance(edit, type) for edit in own.values()),
            "vocoders map names to bundles or objects": isinstance(self.vocoders or {}, Mapping),
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise EarmarkError(broken[0])

    def wants(self, section: str) -> bool:
        """The baseline is what all else is compared with."""
        return section == "baseline" or section in (self.sections or SECTIONS)


def read_settings(config: Path | None, options: Mapping[str, Any]) -> Settings:
    """`options` replace the config's keys."""
    known = [key.name for key in fields(Settings)]
    if unknown := options.keys() - known:
        raise EarmarkError(f"an audit has no option {min(unknown)!r}; it has {', '.join(known)}")
    stored = {}
    if config:
        if not config.is_file():
            raise EarmarkError(f"{config}: no such file")
        parser = ArgumentParser(exit_on_error=False)
        parser.add_class_arguments(Settings)
        try:
            built = parser.instantiate(parser.parse_path(config))
        except (ArgumentError, TypeError, ValueError) as error:
            raise EarmarkError(f"{config}: {error}") from None
        stored = {key: built[key] for key in known if built[key] is not None}
    if options.keys() & {"budget", "clips"}:
        stored |= {"budget": None, "clips": None}
    return Settings(**{**stored, **options})
