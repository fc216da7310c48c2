"""A user's own table of files and labels."""

import logging
import os
import posixpath
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from earmark_core.clip import ClipInfo
from earmark_core.errors import some
from earmark_core.keys import LABEL_NAMES, without_bonafide_attacks
from earmark_core.labels import Label
from earmark_core.media import file_ids
from earmark_core.spans import parse_spans
from earmark_core.tables import LINE, read_table
from earmark_data.corpora.reader import CorpusReader, Entry
from earmark_data.corpora.tree import Tree
from earmark_data.index import TEXT_FIELDS

log = logging.getLogger(__name__)

_ALIASES = {
    "file": ("path", "filename", "file_name", "filepath", "file_path", "audio"),
    "label": LABEL_NAMES,
    "speaker": ("speaker_id",),
    "text": ("transcript",),
}
_KNOWN = (LINE, "file", "id", "label", "split", "spans", *TEXT_FIELDS)


class TableCorpus(CorpusReader):
    """Columns beyond the known ones are kept, and reach the score table."""

    def entries(self, source: Path) -> Iterator[Entry]:
        table = read_table(source, ("file", "label"), _ALIASES)
        table.require("file", "label", *(name for name in ("id", "split") if name in table))
        table = without_bonafide_attacks(table.with_labels(self.spoof_is))
        paths = _resolve([name.replace("\\", "/") for name in table.frame["file"]], source.parent)
        extras = [column for column in table.frame.columns if column not in _KNOWN]
        rows = table.frame.iter_rows(named=True)
        for row, path, name in zip(rows, paths, file_ids(paths), strict=True):
            split, spans = row.get("split"), row.get("spans")
            try:
                info = ClipInfo(
                    id=row.get("id", name),
                    label=Label(row["label"]),
                    spans=spans and parse_spans(spans),
                    **{field: _shared(row.get(field)) for field in TEXT_FIELDS},
                    extra={column: _shared(row[column]) for column in extras},
                )
            except ValueError as error:
                raise table.error(row[LINE], error) from None
            yield Entry(path, info, _shared(split and split.casefold()), table.place(row[LINE]))


@lru_cache(maxsize=2**14)
def _shared(text: str | None) -> Any:
    """One copy of a value that many rows have, since `prepare` holds every entry."""
    return text


def _as_on_disk(folder: Path, name: str) -> Path:
    """macOS stores an accent as a character of its own, and people type it as part of a letter."""
    spellings = (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
    return next(filter(os.path.isfile, (folder / text for text in spellings)), folder / name)


def _resolve(names: list[str], folder: Path) -> list[Path]:
    """A table may leave out every file's folder or suffix, if each name then fits one file."""
    paths = [folder / name if name.isascii() else _as_on_disk(folder, name) for name in names]
    if any(map(os.path.isabs, names)) or any(map(os.path.isfile, paths)):
        return paths
    try:
        tree = Tree(folder)
    except PermissionError:
        return paths
    found = [tree.find(name) or tree.find_media(name) for name in map(posixpath.normpath, names)]
    if missing := [name for name, path in zip(names, found, strict=True) if path is None]:
        if len(missing) < len(names):
            log.warning("below %s, no file at all is named %s", folder, some(missing))
        return paths
    log.info("found the table's files by name, such as %s", found[0])
    return list(filter(None, found))
