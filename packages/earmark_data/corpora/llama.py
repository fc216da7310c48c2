"""LlamaPartialSpoof v1.0.b. Its parts A and B are separate test sets, not splits."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from earmark_core.errors import EarmarkError
from earmark_core.labels import label_from_word
from earmark_data.corpora.reader import CorpusReader, Entry
from earmark_data.corpora.span_labels import Row, read_span_labels
from earmark_data.corpora.tree import locate

_NAME = re.compile(
    r"(?:[^_]+?-(?P<attack>[^_]+?)-(?P<kind>full|partial[^_]*)|[^_]+)_(?P<speaker>\d+)_.+"
)


class LlamaPartialSpoofA(CorpusReader):
    part = "R01TTS.0.a"

    def entries(self, source: Path) -> Iterator[Entry]:
        labels, folder = locate(source, f"label_{self.part}.txt"), locate(source, self.part)
        if not (labels and folder):
            raise EarmarkError(f"{source} must hold both label_{self.part}.txt and {self.part}/")
        for entry in read_span_labels(labels, folder, None, _row):
            if name := _NAME.fullmatch(entry.info.id):
                info = replace(entry.info, speaker=name["speaker"], attack=name["attack"])
                extra = {"kind": name["kind"], "language": "en"}
                entry = replace(entry, info=replace(info, extra=extra))
            yield entry


class LlamaPartialSpoofB(LlamaPartialSpoofA):
    part = "R01TTS.0.b"


def _row(cells: list[str]) -> Row:
    """The duration, the clip's label, then the spans."""
    label = label_from_word(cells[1]) if len(cells) > 1 else None
    if not (label and re.fullmatch(r"\d+(\.\d*)?", cells[0])):
        raise ValueError("expected an id, a duration, bonafide or spoof, and then spans")
    return Row(label, cells[2:], float(cells[0]))
