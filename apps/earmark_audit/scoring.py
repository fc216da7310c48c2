"""Making each condition's audio once, and scoring it with every detector."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import joblib
import numpy as np
import polars as pl
import torch

from earmark_audio.decode import resample
from earmark_audit.conditions import Condition
from earmark_audit.subjects import Subject
from earmark_core.clip import Clip
from earmark_core.errors import EarmarkError
from earmark_core.files import digest
from earmark_core.labels import Label
from earmark_core.progress import progress
from earmark_core.tables import read_parquet
from earmark_data.dataset import Dataset
from earmark_evaluation.inputs import Loaded
from earmark_evaluation.judging import judge
from earmark_metrics.score_table import write_scores
from earmark_models.provenance import versions
from earmark_streaming.scoring import prefix_rows, start_call
from earmark_studies.workspace import Workspace, file_name, identity

_CORES = joblib.cpu_count()
_CHUNK_CLIPS, _CHUNK_SECONDS = 64, 600  # two chunks of audio are held at a time
_ABOUT = dict.fromkeys(("id", "label", "speaker", "attack"), pl.String)
_HEARD = "heard"  # a column: the digest of the audio that a user's condition made


class Scored(NamedTuple):
    path: Path
    table: pl.DataFrame


class Scorer:
    """Keeps a score table for each condition and detector, named by all that it depends on."""

    def __init__(self, dataset: Dataset, subjects: Sequence[Subject], out: Path, seed: int) -> None:
        self.dataset, self.subjects, self.seed = dataset, subjects, seed
        self.workspace, self._dataset_key = Workspace(out), identity(dataset)

    def tables(self, condition: Condition, sample: Sequence[int], label: str) -> dict[str, Scored]:
        """By detector. A table has a row for each clip that the condition could serve."""
        able = [subject for subject in self.subjects if not condition.obstacle(subject)]
        paths = {subject.name: self._path(condition, subject, sample) for subject in able}
        found = {name: read_parquet(path)[0] for name, path in paths.items() if path.exists()}
        positions = self._served(condition, sample)
        if condition.key is None and found:
            heard = [_digest(clip) for clips in self._made(condition, positions) for clip in clips]
            found = {name: own for name, own in found.items() if own[_HEARD].to_list() == heard}
        if missing := [subject for subject in able if subject.name not in found]:
            parts: dict[str, list[pl.DataFrame]] = {subject.name: [] for subject in missing}
            with progress(label, len(positions)) as advance:
                for clips in self._made(condition, positions, advance):
                    for subject in missing:
                        parts[subject.name].append(_score(condition, subject, clips))
            for name, own in parts.items():
                found[name] = pl.concat(own)
                write_scores(found[name], paths[name])
        return {name: Scored(path, found[name]) for name, path in paths.items()}

    def cost(self, conditions: Sequence[Condition], order: Sequence[int]) -> float:
        """The seconds that one clip of a sample takes. Each kind of work is timed once."""
        pilot, total = order[: max(6, 2 * torch.get_num_threads())], 0.0
        clean = [self.dataset.clip(position) for position in pilot]
        scoring: dict[tuple[str, bool], float] = {}
        for subject in self.subjects:
            _score(conditions[0], subject, clean[:1])  # the first call is the slowest
        for condition in conditions:
            able = [subject for subject in self.subjects if not condition.obstacle(subject)]
            if not able or not (positions := self._served(condition, pilot)):
                continue
            list(self._made(condition, positions[:1]))
            start = perf_counter()
            made = [clip for clips in self._made(condition, positions) for clip in clips]
            total += perf_counter() - start
            for subject in able:
                if (kind := (subject.name, condition.needs == "rule")) not in scoring:
                    start = perf_counter()
                    _score(condition, subject, clean)
                    scoring[kind] = perf_counter() - start
                lengths = [sum(clip.duration for clip in own) for own in (made, clean)]
                is_fixed = subject.window or condition.needs == "rule"
                total += scoring[kind] * (
                    len(made) / len(clean) if is_fixed else lengths[0] / lengths[1]
                )
        return total / len(pilot)

    def _served(self, condition: Condition, sample: Sequence[int]) -> list[int]:
        labels = self.dataset.index["label"].gather(list(sample))
        pairs = zip(sample, labels, strict=True)
        return [p for p, label in pairs if label == Label.BONAFIDE or not condition.genuine_only]

    def _path(self, condition: Condition, subject: Subject, sample: Sequence[int]) -> Path:
        inputs = {
            "bundle": subject.bundle,
            "dataset": self._dataset_key,
            "sample": digest(list(sample)),
            "condition": [condition.name, condition.key, self.seed],
            "earmark": versions()["earmark"],
        }
        if condition.needs == "rule" and subject.policy:
            inputs["prefixes"] = [asdict(subject.policy.schedule), subject.policy.onset]
        folder, name = (file_name(own.name) or "unnamed" for own in (subject, condition))
        return self.workspace.place(f"scores/{folder}/{name}.parquet", inputs)

    def _made(
        self,
        condition: Condition,
        positions: Sequence[int],
        advance: Callable[[int], None] = lambda count: None,
    ) -> Iterator[list[Clip]]:
        """In chunks, of which there is one at least. The next is made while one is scored."""
        longest = self.dataset.durations[list(positions)].max(initial=1)
        size = int(np.clip(_CHUNK_SECONDS // longest, min(_CORES, _CHUNK_CLIPS), _CHUNK_CLIPS))
        make = partial(self._make, condition)
        with ThreadPoolExecutor(_CORES) as pool:
            ahead: list[Future[Clip | None]] = [pool.submit(make, p) for p in positions[:size]]
            for start in range(0, len(positions) or 1, size):
                chunk = [future.result() for future in ahead]
                ahead = [pool.submit(make, p) for p in positions[start + size : start + 2 * size]]
                yield [clip for clip in chunk if clip]
                advance(len(chunk))

    def _make(self, condition: Condition, position: int) -> Clip | None:
        clip = self.dataset.clip(position)
        rng = np.random.default_rng([self.seed, int(digest(clip.info.id, condition.name), 16)])
        made = condition.edit(clip, rng)
        if made is None:
            return None
        if not (isinstance(made, Clip) and np.ndim(made.audio) == 1):
            raise EarmarkError(f"the condition {condition.name!r} must return a mono Clip, or None")
        if not np.isfinite(made.audio).all():
            raise EarmarkError(f"{clip.info.id}: {condition.name!r} made NaN or infinite samples")
        info = replace(clip.info, label=Label.SPOOF, spans=None) if condition.makes_fakes else None
        return Clip(info or clip.info, np.array(made.audio, np.float32), made.sample_rate)


def _score(condition: Condition, subject: Subject, clips: Sequence[Clip]) -> pl.DataFrame:
    detector, policy = subject.bundle.detector, subject.policy
    about = pl.DataFrame(
        [[getattr(clip.info, name) for name in _ABOUT] for clip in clips], _ABOUT, orient="row"
    )
    audio = [resample(clip.audio, clip.sample_rate, detector.sample_rate) for clip in clips]
    if condition.needs == "rule" and policy:
        calls = [start_call(Loaded(own), policy.schedule, policy.onset) for own in audio]
        return prefix_rows(detector, about, calls, policy.schedule, condition.title)
    judgements = [judgement for _, judgement in judge(detector, enumerate(audio))]
    table = about.with_columns(
        pl.Series("score", [one.score for one in judgements], pl.Float64),
        pl.Series("status", [one.status.value for one in judgements], pl.String),
        pl.Series("duration", [clip.duration for clip in clips], pl.Float64),
    )
    if condition.key is None:
        table = table.with_columns(pl.Series(_HEARD, [*map(_digest, clips)], pl.String))
    return table.select("id", "score", "status", pl.exclude("id", "score", "status"))


def _digest(clip: Clip) -> str:
    return digest(clip.info.id, clip.sample_rate, clip.audio.tobytes())
