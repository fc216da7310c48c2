"""HAD, the Half-Truth corpus of partly faked Mandarin."""

from dataclasses import replace
from pathlib import Path

from earmark_core.labels import parse_label
from earmark_data.corpora.asvspoof import ProtocolCorpus
from earmark_data.corpora.reader import Entry
from earmark_data.corpora.span_labels import Row, read_span_labels


class HalfTruth(ProtocolCorpus):
    splits = ("train", "dev", "test")
    protocol = "HAD_{split}_label.txt"
    audio_folder = "*{split}/conbine"  # the archive's own spelling

    def patterns(self, split: str) -> tuple[str, str]:
        protocol, folder = super().patterns(split)
        return protocol, "*test/test" if split == "test" else folder

    def split_entries(self, source: Path, split: str, protocol: Path, folder: Path) -> list[Entry]:
        entries = read_span_labels(protocol, folder, split, _row)
        return [replace(e, info=replace(e.info, extra={"language": "zh"})) for e in entries]


def _row(cells: list[str]) -> Row:
    """Spans joined by `/`, then 1 for genuine or 0 for fake."""
    if len(cells) != 2:
        raise ValueError(f"expected an id, spans and a label, found {len(cells) + 1} columns")
    return Row(parse_label(cells[1], spoof_is=0), cells[0].strip("/").split("/"))
