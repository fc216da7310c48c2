"""PartialSpoof, with spans from its finest segment labels."""

import logging
from dataclasses import replace
from math import inf
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from earmark_core.delimited import read_lines
from earmark_core.errors import EarmarkError, some
from earmark_core.grid import FrameGrid
from earmark_core.labels import Label
from earmark_core.spans import Span
from earmark_core.units import Seconds
from earmark_data.corpora.asvspoof import ProtocolCorpus
from earmark_data.corpora.pickled_labels import read_pickled_labels
from earmark_data.corpora.reader import Entry
from earmark_data.corpora.tree import locate

log = logging.getLogger(__name__)

_RESOLUTIONS = (0.01, 0.02)  # coarser labels would pass for 20 ms ones
_STALE_IDS = {"CON_E_0034982", "CON_E_0058039"}  # listed by v1.2, with neither audio nor labels


class PartialSpoof(ProtocolCorpus):
    protocol = "PartialSpoof.LA.cm.{split}.tr[nl].txt"
    audio_folder = "{split}/con_wav"
    audio_suffix = ".wav"

    def split_entries(self, source: Path, split: str, protocol: Path, folder: Path) -> list[Entry]:
        entries = super().split_entries(source, split, protocol, folder)
        entries = [e for e in entries if e.info.id not in _STALE_IDS or e.path.is_file()]
        _report_stale(folder.parent / f"{split}.lst", entries)
        for step in _RESOLUTIONS:
            if path := locate(source, f"{split}_seglab_{step}.npy"):
                labels = read_pickled_labels(path)
                return [_with_spans(entry, labels, step, path) for entry in entries]
        raise EarmarkError(
            f"{source} has no {split}_seglab_0.01.npy; unpack the segment labels' archive there"
        )


def _report_stale(listing: Path, entries: list[Entry]) -> None:
    if listing.is_file():
        listed = {line.strip() for line in read_lines(listing)} - {""}
        if stale := sorted(listed - {entry.info.id for entry in entries}):
            log.warning("%s lists %d stale id(s), left out: %s", listing, len(stale), some(stale))


def _with_spans(
    entry: Entry, labels: dict[str, NDArray[np.str_]], step: Seconds, path: Path
) -> Entry:
    name, cells = entry.info.id, labels.get(entry.info.id)
    if cells is None and entry.info.label == Label.BONAFIDE:
        return entry
    if cells is None or not len(cells):
        raise EarmarkError(f"{path} has no labels for {name} ({entry.origin})")
    spoofed = cells == "0"  # and "1" is bona fide
    if not (spoofed | (cells == "1")).all():
        raise EarmarkError(f"{path}: the labels of {name} are not all 0 or 1")
    if spoofed.any() != (entry.info.label == Label.SPOOF):
        raise EarmarkError(f"{path}: the labels of {name} contradict {entry.origin}")
    spans = FrameGrid.cells(step).spans(spoofed, len(cells) * step)
    if spoofed[-1]:
        spans = (*spans[:-1], Span(spans[-1].start, inf))
    return replace(entry, info=replace(entry.info, spans=spans))
