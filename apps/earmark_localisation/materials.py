"""The datasets that a study derives from the ones it is given."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from earmark_audio.alignment.units import Alignment, Unit
from earmark_data.alignments import has_alignments, read_alignments, write_alignments
from earmark_data.dataset import Dataset
from earmark_data.splicing import raw_role, splice_dataset
from earmark_evaluation.aligning import align_dataset
from earmark_studies.workspace import Workspace


@dataclass(frozen=True)
class Spliced:
    """A dataset that `earmark splice` is to make."""

    name: str
    kind: Literal["cases", "corpus", "mosaics"]
    source: Dataset
    count: int
    fades: tuple[float, ...] = ()


Material = Dataset | Spliced


class Materials:
    """Makes, aligns and opens each dataset once, when it is first needed."""

    def __init__(self, workspace: Workspace, aligner: str) -> None:
        self.workspace, self.aligner = workspace, aligner
        self._spliced: dict[Spliced, Dataset] = {}

    def open(self, material: Material, aligned: bool = False) -> Dataset:
        dataset = self._splice(material) if isinstance(material, Spliced) else material
        if aligned and isinstance(material, Spliced) and material.fades:
            # A smoothed splice takes the units of its raw one, so that only the audio differs.
            raw = self.open(replace(material, name=f"{material.name}-raw", fades=()), aligned)
            if not has_alignments(dataset):
                write_alignments(dataset, _inherited(dataset, raw), self.aligner)
        elif aligned and not has_alignments(dataset):
            align_dataset(dataset, self.aligner)
        return dataset

    def _splice(self, wanted: Spliced) -> Dataset:
        def make(out: Path) -> None:
            splice_dataset(wanted.kind, wanted.source, out, wanted.count, wanted.fades)

        if wanted not in self._spliced:
            inputs = {key: getattr(wanted, key) for key in ("kind", "source", "count", "fades")}
            path = self.workspace.step(f"data/{wanted.name}", inputs, make)
            self._spliced[wanted] = Dataset(path)
        return self._spliced[wanted]


def _inherited(dataset: Dataset, raw: Dataset) -> dict[str, Alignment]:
    phones = read_alignments(raw, "phones")
    ids = {
        (group, role): name for name, group, role in raw.index.select("id", "group", "role").rows()
    }
    return {
        name: Alignment([Unit(start, end) for start, end in phones[source].tolist()], None)
        for name, group, role in dataset.index.select("id", "group", "role").rows()
        if (source := ids[group, raw_role(role)]) in phones
    }
