"""A set of clips with their coherence features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from earmark_coherence.statistics import Floats
from earmark_core.errors import EarmarkError, some
from earmark_core.files import digest
from earmark_core.labels import Label, Status
from earmark_models.provenance import DataSeen

_TIES = ("speaker", "song", "group", "digest")  # clips that share one of these stay together
TEXT_COLUMNS = ("id", "label", "attack", *_TIES)
_OK = pl.col("status") == Status.OK


@dataclass(frozen=True)
class Domain:
    """`table` lists every clip. The arrays have a row for each one whose status is ok."""

    name: str
    table: pl.DataFrame
    features: Floats
    static: NDArray[np.float32]  # the mean embedding

    @property
    def scored(self) -> pl.DataFrame:
        return self.table.filter(_OK)

    @property
    def is_scored(self) -> NDArray[np.bool_]:
        """For each clip of `table`."""
        return self.table.select(_OK).to_series().to_numpy()

    @property
    def is_spoof(self) -> NDArray[np.bool_]:
        return (self.scored["label"] == Label.SPOOF).to_numpy()

    @property
    def groups(self) -> NDArray[np.integer]:
        return self.all_groups()[self.is_scored]

    def all_groups(self) -> NDArray[np.integer]:
        """A number for each clip, which clips share if a chain of `_TIES` links them."""
        rows = self.table.with_row_index("row")
        first = pl.col("row").first()
        links = pl.concat(rows.drop_nulls(tie).select("row", to=first.over(tie)) for tie in _TIES)
        graph = coo_array((np.ones(len(links)), links.to_numpy().T), shape=(len(rows),) * 2)
        return connected_components(graph, directed=False)[1]

    def where(self, kept: ArrayLike, name: str | None = None) -> "Domain":
        """The clips of `table` that a mask keeps."""
        mask = np.asarray(kept, dtype=bool)
        rows = mask[self.is_scored]
        return Domain(
            name or self.name, self.table.filter(mask), self.features[rows], self.static[rows]
        )

    def without(self, other: "Domain") -> "Domain":
        shared = self.table["digest"].is_in(other.table["digest"].drop_nulls().to_list())
        return self.where(~shared.fill_null(False))

    def coverage(self) -> str:
        left_out = self.table.filter(~_OK)["status"].value_counts().sort("status").rows()
        reasons = "".join(f", {count} {status.replace('_', ' ')}" for status, count in left_out)
        return f"{len(self.features)} of {len(self.table)} clips scored{reasons}"

    def require_both_classes(self) -> None:
        if unlabelled := self.table.filter(pl.col("label").is_null())["id"].to_list():
            raise EarmarkError(f"{self.name} needs labels for {some(unlabelled)}")
        if missing := set(Label) - set(self.scored["label"]):
            raise EarmarkError(
                f"{self.name} has no {min(missing)} clip to learn from or test on "
                f"({self.coverage()})"
            )

    def seen(self, role: str) -> DataSeen:
        speakers = self.scored["speaker"].drop_nulls().unique().sort().to_list()
        return DataSeen(self.name, role, speakers, self.fingerprint(), [*self.scored["digest"]])

    def fingerprint(self) -> str:
        return digest(
            self.table.select(TEXT_COLUMNS).rows(), np.ascontiguousarray(self.features).tobytes()
        )


def join(name: str, parts: Sequence[Domain]) -> Domain:
    return Domain(
        name,
        pl.concat(part.table for part in parts),
        np.concatenate([part.features for part in parts]),
        np.concatenate([part.static for part in parts]),
    )
