"""The conditions R, V, T, FT and TG: one dataset each, for the same sources and transcripts."""

import re
from dataclasses import dataclass
from pathlib import Path

from earmark_core.errors import EarmarkError
from earmark_data.dataset import Dataset, splits_in

GENUINE, PROMPTS = "genuine", "prompts"
ORDER = ("R", "V", "T", "TG", "FT")
OTHER_VOCODER = "V-"
UNCHOSEN = "FT-unchosen"  # in place of FT, if its checkpoint failed the quality criterion
_CONDITION = re.compile(rf"({'|'.join(ORDER)}|{UNCHOSEN}|{OTHER_VOCODER}[\w-]+)(?:\.seed-(-?\d+))?")

Runs = dict[int | None, Dataset]  # by seed


def dataset_name(condition: str, seed: int | None) -> str:
    return condition if seed is None else f"{condition}.seed-{seed}"


@dataclass(frozen=True)
class Conditions:
    """Only `genuine` and `prompts` are bona fide. Every dataset has the segments in one order."""

    genuine: Dataset
    prompts: Dataset | None
    made: dict[str, Runs]

    @classmethod
    def open(cls, folder: Path) -> "Conditions":
        found = {path.name: path for path in splits_in(folder)}
        if GENUINE not in found:
            raise EarmarkError(
                f"{folder} holds no conditions; `earmark trace conditions` makes them"
            )
        genuine, made = Dataset(found[GENUINE]), dict[str, Runs]()
        for name, path in found.items():
            if match := _CONDITION.fullmatch(name):
                seed = int(match[2]) if match[2] else None
                dataset = made.setdefault(match[1], {})[seed] = Dataset(path)
                if not dataset.index["group"].equals(genuine.index["group"]):
                    raise EarmarkError(f"{path} does not hold the segments of {genuine.path}")
        return cls(genuine, Dataset(found[PROMPTS]) if PROMPTS in found else None, made)

    def ordered(self) -> dict[str, Runs]:
        def place(name: str) -> int:
            return ORDER.index(name.partition("-")[0])

        return {name: self.made[name] for name in sorted(self.made, key=place)}
