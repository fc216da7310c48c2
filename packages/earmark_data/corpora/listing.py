"""From the rows of a corpus's own table to its entries."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from earmark_core.clip import ClipInfo
from earmark_core.labels import Label, truth_value
from earmark_core.tables import LINE, Table
from earmark_data.corpora.reader import WHOLE_CLIP, Entry

Row = dict[str, Any]


def whole_clip(name: str, /, label: Label, **about: Any) -> ClipInfo:
    """A clip that is genuine or fake throughout. Unknown keywords become extra columns."""
    speaker, attack, text = (about.pop(key, None) for key in ("speaker", "attack", "text"))
    if label == Label.SPOOF:
        return ClipInfo(name, label, WHOLE_CLIP, (), speaker, attack, text, extra=about)
    return ClipInfo(name, label, speaker=speaker, text=text, extra=about)


def listed(
    table: Table, describe: Callable[[Row], tuple[Path, ClipInfo, str | None]]
) -> Iterator[Entry]:
    """`describe` gives a row's file, clip and split, or raises ValueError."""
    for row in table.frame.iter_rows(named=True):
        line = row.pop(LINE)
        try:
            path, info, split = describe(row)
        except ValueError as error:
            raise table.error(line, error) from None
        yield Entry(path, info, split, table.place(line))


def pick(row: Row, *columns: str) -> Row:
    """Those of the columns that the table has."""
    return {column: row[column] for column in columns if column in row}


def is_true(table: Table, line: int, text: str | None) -> bool:
    """A flag as pandas or a spreadsheet writes it. An empty cell is false."""
    if text is None:
        return False
    if (number := truth_value(text)) is None:
        raise table.error(line, f"{text!r} is neither true nor false")
    return bool(number)
