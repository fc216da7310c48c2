"""What is to be scored: datasets, audio files and folders, as one list of clips."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Literal, TypeVar, cast

import numpy as np
import polars as pl
import soxr

from earmark_audio.channels import Channel
from earmark_audio.decode import UnreadableAudioError, open_audio, resample
from earmark_audio.identity import measure
from earmark_core.clip import Clip, ClipInfo
from earmark_core.errors import EarmarkError, some
from earmark_core.files import file_stamp
from earmark_core.media import file_ids, find_media
from earmark_core.partition import Units
from earmark_core.units import Samples, Seconds, Waveform
from earmark_core.urls import Url
from earmark_data.alignments import read_alignments
from earmark_data.dataset import REMOTE_READERS, Dataset, names_dataset, splits_in
from earmark_data.index import DURATION, extra_columns

Source = Path | str | Url | Dataset
Sources = Source | Sequence[Source]
Given = TypeVar("Given", bound=Source)

_METADATA = ("id", "label", "speaker", "attack", "spans", "group", "role")
_OWN_COLUMNS = {
    *_METADATA,
    *("score", "status", "duration", "frame_step", "frame_scores", "llr", "probability"),
    *("verdict", "seen", "source", "channel", "published_score", "prefix_samples", "error"),
    *("threshold", "frame_threshold", "digest", "position", "proposals", "aligned", "precision"),
}
_BYTES_PER_SECOND = 32_000  # to guess the duration of a file that has not been opened
_READERS = min(os.cpu_count() or 1, 8)  # decoders and codecs release the interpreter's lock


@dataclass(frozen=True)
class Loaded:
    audio: Waveform | None
    duration: Seconds | None = None
    digest: str | None = None
    error: str | None = None


def as_list(sources: Given | Sequence[Given]) -> list[Given]:
    return cast(list[Given], [sources] if isinstance(sources, Source) else list(sources))


def media_files(sources: Sequence[Path]) -> list[Path]:
    """Files as given, and the audio and video below folders; each once."""
    files = [file for path in sources for file in (find_media(path) if path.is_dir() else [path])]
    return list({os.path.normpath(file.absolute()): file for file in files}.values())


class Inputs:
    """`table` has a row for each clip: its id, its source, and what else is known of it."""

    def __init__(self, sources: Sources) -> None:
        self.datasets: list[Dataset] = []
        paths = []
        for source in as_list(sources):
            if isinstance(source, Dataset):
                self.datasets.append(source)
            elif names_dataset(source) or splits_in(Path(source)):
                self.datasets.append(Dataset(source))
            elif Path(source).exists():
                paths.append(Path(source))
            else:
                raise EarmarkError(f"{source}: no such file or folder")
        self.files = media_files(paths)
        tables = [_dataset_rows(dataset) for dataset in self.datasets]
        if self.files:
            names = [str(file.absolute()) for file in self.files]
            tables.append(pl.DataFrame({"id": file_ids(self.files), "source": names}))
        if not tables:
            raise EarmarkError("name at least one dataset, file or folder")
        self.table = pl.concat(tables, how="diagonal")
        if repeated := self.table.filter(~pl.col("id").is_first_distinct())["id"].to_list():
            raise EarmarkError(f"the inputs share ids, so score them apart: {some(repeated)}")
        self._units: dict[str, list[Units | None]] = {}

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def stamps(self) -> pl.DataFrame:
        """For each clip a `stamp`, which changes with its audio, and roughly its `seconds`."""
        stamp = pl.concat_str("digest", "sample_rate", "error", separator=" ", ignore_nulls=True)
        known = [
            index.select(stamp=stamp, seconds=DURATION.fill_null(0))
            for dataset in self.datasets
            for index in (dataset.index, dataset.skipped)
        ]
        files = [
            (f"{file.absolute()} {found}", found[0] / _BYTES_PER_SECOND if found else 0.0)
            for file, found in zip(self.files, map(file_stamp, self.files), strict=True)
        ]
        schema = {"stamp": pl.String, "seconds": pl.Float64}
        return pl.concat([*known, pl.DataFrame(files, schema, orient="row")])

    def beside(self, results: pl.DataFrame) -> pl.DataFrame:
        """`table` and a row of results for each clip. A dataset's column gives way by its name."""
        taken = {*self.table.columns} & {*results.columns} - _OWN_COLUMNS
        return self.table.rename({name: f"meta_{name}" for name in taken}).hstack(results)

    def units(self, tier: Literal["phones", "words"]) -> list[Units | None]:
        """Each clip's alignment. Loose files have none."""
        if tier not in self._units:
            known = [
                map(read_alignments(own, tier).get, chain(own.index["id"], own.skipped["id"]))
                for own in self.datasets
            ]
            self._units[tier] = [*chain(*known), *[None] * len(self.files)]
        return self._units[tier]

    def load(
        self,
        sample_rate: int,
        limit: Samples | None = None,
        channel: Channel | None = None,
        rows: Iterable[int] | None = None,
    ) -> Iterator[Loaded]:
        """The first `limit` samples of each clip, or of those in `rows`, read a little ahead."""

        def load_one(place: tuple[Dataset, int] | tuple[Path, str]) -> Loaded:
            source, key = place
            if isinstance(source, Dataset):
                if int(key) >= len(source):
                    return Loaded(None, error=source.skipped["error"][int(key) - len(source)])
                clip = source.clip(int(key))
                duration, digest = clip.duration, source.index["digest"][int(key)]
            else:
                keep = None if channel or not limit else limit / sample_rate + 1
                try:
                    rate = None if channel or keep else sample_rate
                    clip, duration, digest = _read_file(source, str(key), keep, rate)
                except UnreadableAudioError as error:
                    return Loaded(None, error=str(error))
            clip = channel.apply(clip) if channel else clip
            audio = resample(clip.audio, clip.sample_rate, sample_rate)
            return Loaded(audio[:limit].copy() if limit else audio, duration, digest)

        ahead: deque[Future[Loaded]] = deque()
        count = REMOTE_READERS if any(own.is_remote for own in self.datasets) else _READERS
        with ThreadPoolExecutor(count) as readers:
            for row in range(len(self)) if rows is None else rows:
                ahead.append(readers.submit(load_one, self._place(row)))
                if len(ahead) > 2 * count:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    def _place(self, row: int) -> tuple[Dataset, int] | tuple[Path, str]:
        position = row
        for dataset in self.datasets:
            if position < (size := len(dataset) + len(dataset.skipped)):
                return dataset, position
            position -= size
        return self.files[position], self.table["id"][row]


def _read_file(
    path: Path, name: str, keep: Seconds | None, sample_rate: int | None
) -> tuple[Clip, Seconds, str]:
    """The start of a file, at a rate if one is given, with the duration and digest of all of it."""
    kept = bytearray()  # grows in place, so that a long recording is held only once
    with open_audio(path) as reader:
        rate = sample_rate or reader.sample_rate
        stream = soxr.ResampleStream(reader.sample_rate, rate, 1, dtype="float32")
        convert = stream.resample_chunk if rate != reader.sample_rate else lambda own, last: own

        def blocks() -> Iterator[Waveform]:
            for block in reader.blocks():
                if keep is None or len(kept) < keep * rate * block.itemsize:
                    kept.extend(convert(block, last=False).tobytes())
                yield block

        samples, digest = measure(blocks())
        kept.extend(convert(np.empty(0, np.float32), last=True).tobytes())
    clip = Clip(ClipInfo(name), np.frombuffer(kept, np.float32), rate)
    return clip, samples / reader.sample_rate, digest


def _dataset_rows(dataset: Dataset) -> pl.DataFrame:
    """Files that `prepare` skipped come last, so that they count against coverage."""
    index = pl.concat([dataset.index, dataset.skipped])
    extras = [
        values.alias(f"meta_{field}" if field in _OWN_COLUMNS else field)
        for field, values in extra_columns(index).items()
    ]
    known = [column for column in _METADATA if index[column].count() or column == "spans"]
    return index.select(*known, *extras, source=pl.lit(str(dataset.path.absolute())))
