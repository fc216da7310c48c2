"""Other systems' frame scores as NumPy arrays. Nothing that a pickle names is ever called."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from earmark_core.errors import EarmarkError
from earmark_data.corpora.pickled_labels import RecordingUnpickler, item_of, values_of

FrameScores = dict[str, NDArray[np.float32]]
Named = Iterator[tuple[str, NDArray[Any]]]


def read_arrays(path: Path, column: str | None) -> FrameScores | None:
    """Scores by id from .npz, .npy, .pkl or a folder of .npy. None for any other file."""
    readers = {".npz": _archive, ".npy": _mapping, ".pkl": _alignments}
    reader = _folder if path.is_dir() else readers.get(path.suffix.lower())
    if reader is None:
        return None
    found: FrameScores = {}
    try:
        for name, array in reader(path):
            if name in found:
                raise EarmarkError(f"{path}: the id {name!r} is repeated")
            found[name] = _scores(array, column, f"{path}: {name}")
    except EarmarkError:
        raise
    except Exception as error:  # damaged pickles and archives may raise anything
        raise EarmarkError(f"{path} does not hold plain arrays of scores by id: {error}") from None
    if not found:
        raise EarmarkError(f"{path} holds no arrays; a folder needs an ID.npy for each clip")
    return found


def score_position(width: int, column: str | None, place: object) -> int:
    """Which of a frame's values is its score. With several, it is never guessed."""
    if column is None and width == 1:
        return 0
    if column not in [str(number + 1) for number in range(width)]:
        raise EarmarkError(
            f"{place} has {width} value(s) for each frame; choose the score with --column, "
            f"from 1 to {width}"
        )
    return int(str(column)) - 1


def _scores(array: NDArray[Any], column: str | None, place: str) -> NDArray[np.float32]:
    if array.ndim > 1 and len(array) == 1 and (array.ndim > 2 or array.shape[1] > 2):
        array = array[0]  # a batch of one
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or array.dtype.kind not in "biufUO":
        raise EarmarkError(f"{place} is {array.dtype} of the shape {array.shape}, not frame scores")
    with np.errstate(over="ignore"):  # what is not finite is refused later, with its frame
        return array[:, score_position(array.shape[1], column, place)].astype(np.float32)


def _archive(path: Path) -> Named:
    with np.load(path, allow_pickle=False) as archive:
        yield from archive.items()


def _folder(path: Path) -> Named:
    for file in sorted(path.rglob("[!.]*.[nN][pP][yY]")):
        try:
            array = np.load(file, allow_pickle=False)
        except (ValueError, EOFError):
            raise EarmarkError(f"{file} is not a whole, plain array of numbers") from None
        yield file.relative_to(path).with_suffix("").as_posix(), array


def _mapping(path: Path) -> Named:
    """A dictionary that `numpy.save` wrapped in an object array, as CFPRF writes."""
    with path.open("rb") as file:
        is_first = npy.read_magic(file) == (1, 0)
        dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)[2]
        if not dtype.hasobject:
            raise EarmarkError(f"{path} is one array with no id; name the folder of ID.npy files")
        (mapping,) = values_of(RecordingUnpickler(file).load())
    return _items(mapping)


def _alignments(path: Path) -> Named:
    """A dictionary, or PartialSpoof's list of arrays with rows (id, spoof, bona fide[, label])."""
    with path.open("rb") as file:
        stored = RecordingUnpickler(file).load()
    if isinstance(stored, dict):
        yield from _items(stored)
        return
    for rows in map(_array, stored):
        if rows.dtype.kind not in "UO" or rows.shape[1:] not in ((3,), (4,)):
            raise ValueError("its rows are not an id and two scores")
        if (rows[:, 0] != rows[0, 0]).any():
            raise ValueError(f"the rows of {rows[0, 0]} hold other ids too")
        yield str(rows[0, 0]), rows[:, 1:3]


def _items(mapping: dict[Any, Any]) -> Named:
    return ((str(item_of(name)), _array(scores)) for name, scores in mapping.items())


def _array(stored: Any) -> NDArray[Any]:
    if isinstance(stored, list):
        return np.array([item_of(value) for value in stored])
    _version, shape, _dtype, is_fortran, data = stored.state
    if isinstance(data, list):  # objects are listed row by row, whatever their order in memory
        return _array(data).reshape(shape)
    return values_of(stored).reshape(shape, order="F" if is_fortran else "C")
