"""A user's own table of files and labels."""

import logging
import os
import posixpath
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from earmark_core.clip import ClipInfo
from earmark_core.errors import some
from earmark_core.keys import LABEL_NAMES, without_bonafide_attacks
from earmark_core.labels import Label
from earmark_core.media import file_ids
from earmark_core.spans import parse_spans
from earmark_core.tables import LINE, read_table
from earmark_data.corpora.reader import CorpusReader, Entry
from earmark_data.corpora.tree import Tree

log = logging.getLogger(__name__)

_ALIASES = {
    "file": ("path", "filename", "file_name", "filepath", "file_path", "audio"),
    "label": LABEL_NAMES,
    "speaker": ("speaker_id",),
    "text": ("transcript",),
}
_TEXT_FIELDS = ("speaker", "attack", "text", "group", "role")


class TableCorpus(CorpusReader):
    """Columns beyond the known ones are kept, and reach the score table."""

    def entries(self, source: Path) -> Iterator[Entry]:
        table = read_table(source, ("file", "label"), _ALIASES)
        table.require("file", "label", *(name for name in ("id", "split") if name in table))
        rows = without_bonafide_attacks(table.with_labels(self.spoof_is)).frame.to_dicts()
        paths = _resolve([row.pop("file").replace("\\", "/") for row in rows], source.parent)
        for row, path, name in zip(rows, paths, file_ids(paths), strict=True):
            line, split, spans = row.pop(LINE), row.pop("split", None), row.pop("spans", None)
            try:
                info = ClipInfo(
                    id=row.pop("id", name),
                    label=Label(row.pop("label")),
                    spans=spans and parse_spans(spans),
                    **{field: row.pop(field, None) for field in _TEXT_FIELDS},
                    extra=row,
                )
            except ValueError as error:
                raise table.error(line, error) from None
            yield Entry(path, info, split and split.casefold(), table.place(line))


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
