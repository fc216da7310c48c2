"""From a corpus on disk to datasets, one for each split."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import polars as pl

from earmark_audio.decode import UnreadableAudioError, open_audio
from earmark_audio.encode import encode_lossless
from earmark_audio.identity import measure
from earmark_core.clip import ClipInfo
from earmark_core.errors import BadFilesError, EarmarkError, some
from earmark_core.files import check_new_folder, digest, file_stamp, remove, work_folder
from earmark_core.media import MEDIA_SUFFIXES
from earmark_core.progress import progress
from earmark_core.spans import Span, format_spans
from earmark_core.tables import read_parquet
from earmark_core.units import Seconds
from earmark_data.corpora.reader import Entry
from earmark_data.dataset import Dataset
from earmark_data.index import INDEX, INDEX_SCHEMA, info_to_row, write_index
from earmark_data.shards import ShardWriter, shard_name, write_shard

log = logging.getLogger(__name__)

_CLIPS_PER_SHARD = (64, 2048)  # small corpora still get several shards to work on in parallel
_CLIPS_PER_WORKER = 200  # below this, starting a process costs more than it saves
_SMALL_FILE = 2**24  # bytes
_SPAN_TOLERANCE = 0.05  # seconds by which a rounded span may pass the end of its clip
_MARKER, _RECEIPT = ".earmark-prepare", ".receipt"
SPLIT_NAME = re.compile(r"\w[\w .+-]*")


def write_datasets(
    entries: Sequence[Entry], out: Path, skip_bad: bool = False, workers: int | None = None
) -> dict[str, Dataset]:
    """Write `out/<split>` for each split, or `out` itself, under the name "", if there is none.

    Shards are written to `<out>.partial`, which becomes `out` when all is done. A run that
    stops leaves it there, and the next run keeps each shard whose files have not changed.
    """
    check_new_folder(out)
    splits = _by_split(entries)
    target = out.resolve()
    if target == Path.cwd() or target.is_mount():  # neither can be replaced by renaming
        raise EarmarkError(
            f"{target} is the working folder or a mount; name a new folder inside it"
        )
    work = target.with_name(f"{target.name}.partial")
    with work_folder(work, _MARKER) as own_files:
        for stale in list(work.rglob(INDEX)):
            stale.unlink()
        _finish(work, _pack_all(splits, work, skip_bad, workers), own_files)
        work.replace(target)
    # These go last, since a run that was stopped any earlier needs them.
    for path in [*target.rglob(f"shard-*.*{_RECEIPT}"), *(target / name for name in own_files)]:
        remove(path)
    return {split: Dataset(out / split) for split in splits}


def _pack_all(
    splits: dict[str, list[Entry]], work: Path, skip_bad: bool, workers: int | None
) -> dict[Path, pl.DataFrame]:
    total = sum(map(len, splits.values()))
    jobs = [
        (work / split, number, start, members[start : start + size])
        for split, members in splits.items()
        for size in [int(np.clip(len(members) // 64, *_CLIPS_PER_SHARD))]
        for number, start in enumerate(range(0, len(members), size))
    ]
    workers = workers or min(joblib.cpu_count(), 1 + total // _CLIPS_PER_WORKER)
    parts = defaultdict(list)
    with progress("Preparing", total) as advance:
        run = joblib.Parallel(workers, return_as="generator")
        for job, part in zip(jobs, run(joblib.delayed(_pack)(*job) for job in jobs), strict=True):
            parts[job[0]].append(part)
            advance(len(part))
    indexes = {folder: pl.concat(frames) for folder, frames in parts.items()}
    problems = [error for index in indexes.values() for error in index["error"].drop_nulls()]
    if problems and (not skip_bad or len(problems) == total):
        raise BadFilesError(
            problems,
            f"The other files are packed in {work}. Mend these and run the command again, or add "
            "--skip-bad; finished shards are reused.",
        )
    for problem in problems:
        log.warning("skipped %s", problem)
    return indexes


def _by_split(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    splits = defaultdict(list)
    for entry in entries:
        if entry.split is not None and not SPLIT_NAME.fullmatch(entry.split):
            raise EarmarkError(f"{entry.origin}: the split {entry.split!r} cannot name a folder")
        splits[entry.split or ""].append(entry)
    if not splits:
        raise EarmarkError("the corpus lists no clips")
    if "" in splits and len(splits) > 1:
        raise EarmarkError(f"{splits[''][0].origin}: this clip has no split, and others have one")
    for members in splits.values():
        uses = Counter(entry.info.id for entry in members)
        if clashes := [entry for entry in members if uses[entry.info.id] > 1]:
            first = clashes[0].info.id
            places = some(entry.origin for entry in clashes if entry.info.id == first)
            raise EarmarkError(f"the clip {first!r} is listed more than once: {places}")
    return splits


def _finish(work: Path, indexes: dict[Path, pl.DataFrame], own_files: set[str]) -> None:
    """Remove whatever an earlier plan left, and write the indexes."""
    keep = {*(work / name for name in own_files), *indexes}
    for folder, index in indexes.items():
        keep.update(folder / shard for shard in index["shard"].drop_nulls().unique())
    for path in [path for folder in {work, *indexes} for path in folder.iterdir()]:
        if path not in keep and path.suffix != _RECEIPT:
            remove(path)
    for folder, index in indexes.items():
        write_index(index, folder / INDEX)


def _pack(folder: Path, number: int, start: int, entries: Sequence[Entry]) -> pl.DataFrame:
    """Write one shard and return its rows of the index, unless a receipt shows it done."""
    shard = folder / shard_name(number)
    plan = digest(start, [(repr(entry), file_stamp(entry.path)) for entry in entries])
    receipt = folder / f"{shard.stem}.{plan}{_RECEIPT}"
    if receipt.exists() and shard.exists():
        index = read_parquet(receipt)[0]
        failed = index["error"].is_not_null().arg_true()
        if not any(_reads_now(entries[row]) for row in failed):
            return index
    folder.mkdir(exist_ok=True)
    for stale in folder.glob(f"{shard.stem}.*{_RECEIPT}"):
        stale.unlink()
    with write_shard(shard) as writer:
        rows = [_add(writer, key, entry) for key, entry in enumerate(entries, start)]
    index = pl.DataFrame(rows, schema=INDEX_SCHEMA)
    write_index(index, receipt)
    return index


def _reads_now(entry: Entry) -> bool:
    """A fault may pass while the file stays the same, as when a network drive comes back."""
    try:
        _read(entry)
    except UnreadableAudioError:
        return False
    return True


def _add(writer: ShardWriter, key: int, entry: Entry) -> dict[str, Any]:
    try:
        row, payload = _read(entry)
    except UnreadableAudioError as error:
        listed = f" ({entry.origin})" if entry.listed_at else ""
        return {**info_to_row(replace(entry.info, spans=None)), "error": f"{error}{listed}"}
    about = {**row, "extra": dict(entry.info.extra)}
    return {**row, **writer.add(key, row["suffix"], payload, about)}


def _read(entry: Entry) -> tuple[dict[str, Any], bytes]:
    """Audio files are stored as they are, which is lossless; of a video, only its sound."""
    held = None  # a small file is read once, which also makes decoding it faster
    with suppress(OSError):  # opening it gives the cause
        held = entry.path.read_bytes() if 0 < entry.path.stat().st_size <= _SMALL_FILE else None
    with open_audio(held or entry.path, str(entry.path)) as reader:
        suffix, rate = entry.path.suffix.lower(), reader.sample_rate
        if reader.has_video or suffix not in MEDIA_SUFFIXES:
            audio = np.concatenate(list(reader.blocks()))
            samples, audio_digest = measure([audio])
            payload, suffix = encode_lossless(audio, rate)
        else:
            samples, audio_digest = measure(reader.blocks())
            payload, suffix = held or entry.path.read_bytes(), suffix[1:]
    row = info_to_row(_with_spans_inside(entry, samples / rate))
    row.update(sample_rate=rate, samples=samples, digest=audio_digest, suffix=suffix)
    return row, payload


def _with_spans_inside(entry: Entry, duration: Seconds) -> ClipInfo:
    spans = entry.info.spans
    if not spans:
        return entry.info
    inside = tuple(Span(start, min(end, duration)) for start, end in spans if start < duration)
    furthest = max(time for span in spans for time in span if time != inf)
    if not inside or furthest > duration + _SPAN_TOLERANCE:
        cause = f"it lasts {duration:.2f} s, but its spans are {format_spans(spans)} (in seconds)"
        raise UnreadableAudioError(str(entry.path), cause)
    return replace(entry.info, spans=inside)
