"""Seeded datasets of spliced clips. Hosts and donors come from one dataset, so from one split."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from earmark_audio.encode import encode_lossless
from earmark_audio.splice import LONGEST_FADE, Insert, cut, margin, speech_starts, splice
from earmark_core.clip import Clip
from earmark_core.errors import EarmarkError
from earmark_core.files import check_new_folder
from earmark_core.labels import Label
from earmark_core.progress import progress
from earmark_core.spans import Edit, Span
from earmark_core.units import Samples, Seconds, to_samples
from earmark_data.corpora.reader import Entry
from earmark_data.dataset import Dataset
from earmark_data.prepare import write_datasets

TRAINING_FADES, EVALUATION_FADES = (0.005, 0.02), (0.005, 0.02, 0.05)
HOST, GENUINE_SPLICE, FAKE_SPLICE = "G", "GG", "GF"
_DONOR = 0.4  # seconds
_BOUNDARY = 0.06  # on each side of a join
_SHORTEST, _LONGEST = 0.04, 2.0
_TRIES = 20


def role(kind: str, fade: Seconds) -> str:
    return f"{kind}-{1000 * fade:g}" if fade else kind


def raw_role(name: str | None) -> str | None:
    return name and name.partition("-")[0]


def away_from_edits(times: NDArray[np.float64], edits: Sequence[Edit]) -> NDArray[np.bool_]:
    distances = np.abs(times[:, None] - [edit.time for edit in edits])
    return distances.min(axis=1, initial=np.inf) > _BOUNDARY


class Splicer:
    """Draws inserts for hosts. A spoof whose spans are unknown is taken to be wholly fake."""

    def __init__(self, dataset: Dataset, seed: int, same_speaker: bool) -> None:
        dataset.require_both_classes("splicing")
        self.dataset, self.rng = dataset, np.random.default_rng(abs(seed))
        speakers = dataset.index["speaker"].to_list() if same_speaker else [""] * len(dataset)
        self.speakers, self.pools = speakers, defaultdict(list)
        for position, (speaker, label) in enumerate(
            zip(speakers, dataset.index["label"], strict=True)
        ):
            self.pools[speaker, label].append(position)
        self.paired = {s for s in set(speakers) - {None} if all(self.pools[s, c] for c in Label)}
        if not self.paired:
            raise EarmarkError(
                f"{dataset.path}: no speaker has clips of both classes; pass --any-speaker to "
                "take donors from other speakers"
            )

    def hosts(self, label: Label) -> list[int]:
        """In a random order in which the speakers take turns."""
        pools = [
            self.rng.permutation(self.pools[speaker, label]) for speaker in sorted(self.paired)
        ]
        turns = [(turn, self.rng.random(), int(p)) for pool in pools for turn, p in enumerate(pool)]
        return [position for *_, position in sorted(turns)]

    def clip(self, position: int, sample_rate: int | None = None) -> Clip:
        clip = self.dataset.clip(position, sample_rate)
        if clip.info.spans is None:
            return replace(clip, info=replace(clip.info, spans=(Span(0, clip.duration),)))
        return clip

    def place(self, host: Clip, size: Samples) -> Samples | None:
        """A start within speech, clear of the joins that the host has already."""
        starts, edge = speech_starts(host, size), 2 * margin(host.sample_rate)
        joins = np.array([edit.time for edit in host.info.edits]).reshape(-1, 2) * host.sample_rate
        clear = (starts[:, None] > joins[:, 1] + edge) | (
            starts[:, None] + size < joins[:, 0] - edge
        )
        return int(self.rng.choice(starts)) if len(starts := starts[clear.all(axis=1)]) else None

    def insert(
        self, position: int, host: Clip, start: Samples, size: Samples, label: Label
    ) -> tuple[Insert, Clip] | None:
        """A stretch of another clip of this class, and that clip."""
        pool = self.pools[self.speakers[position], label]
        for other in (pool[k] for k in self.rng.integers(len(pool), size=_TRIES)):
            if other != position:
                donor = self.clip(other, host.sample_rate)
                if len(starts := speech_starts(donor, size, donor.info.spans or None)):
                    return cut(donor, int(self.rng.choice(starts)), host, start, size), donor
        return None

    def edited(self, position: int, labels: Iterable[Label], fades: Sequence[Seconds]) -> Clip:
        """The host with an insert of 40 ms to 2 s for each label, as far as they fit."""
        host = self.clip(position)
        for label in labels:
            longest = np.clip(host.duration / 2, _SHORTEST, _LONGEST)
            seconds = np.exp(self.rng.uniform(np.log(_SHORTEST), np.log(longest)))
            size = to_samples(seconds, host.sample_rate)
            start = self.place(host, size)
            if start is not None and (found := self.insert(position, host, start, size, label)):
                host = splice(host, found[0], float(self.rng.choice(fades)))
                host = _described(host, attack=host.info.attack or found[1].info.attack)
        return host


def cases(splicer: Splicer, count: int, fades: Sequence[Seconds]) -> Iterator[Clip]:
    """Groups of a genuine host, and a genuine and a fake 400 ms insert at one place in it."""
    if not all(0 < fade <= LONGEST_FADE for fade in fades) or len(set(fades)) < len(fades):
        raise EarmarkError(f"fades are distinct, and last up to {LONGEST_FADE} s, unlike {fades}")
    hosts, made, failures = splicer.hosts(Label.BONAFIDE), 0, 0
    while made < count and failures < len(hosts):
        position = hosts[0]
        hosts.append(hosts.pop(0))
        host = splicer.clip(position)
        size = to_samples(_DONOR, host.sample_rate)
        start = splicer.place(host, size)
        found = (
            [splicer.insert(position, host, start, size, label) for label in Label] if start else []
        )
        if len(pairs := [pair for pair in found if pair]) < 2:
            failures += 1
            continue
        name, made, failures = f"case{made:05d}", made + 1, 0
        variants = {HOST: (host, host)} | {
            role(kind, fade): (splice(host, insert, fade), donor)
            for kind, (insert, donor) in zip((GENUINE_SPLICE, FAKE_SPLICE), pairs, strict=True)
            for fade in (0.0, *fades)
        }
        for own, (clip, donor) in variants.items():
            extra = {**clip.info.extra, "host": host.info.id, "donor": donor.info.id}
            about = {"group": name, "role": own, "attack": donor.info.attack, "extra": extra}
            yield _described(
                clip, id=f"{name}_{own}", text=clip.info.text if own == HOST else None, **about
            )


def partial_corpus(splicer: Splicer, copies: int) -> Iterator[Clip]:
    """Every genuine clip, and for each, copies with one to three fake inserts."""
    for position in np.flatnonzero(splicer.dataset.index["label"] == Label.BONAFIDE).tolist():
        yield splicer.clip(position)
        for copy in range(copies if splicer.speakers[position] in splicer.paired else 0):
            labels = [Label.SPOOF] * int(splicer.rng.integers(1, 4))
            if (clip := splicer.edited(position, labels, (0, *TRAINING_FADES))).info.spans:
                yield _described(clip, id=f"{clip.info.id}_partial{copy}", text=None)


def mosaics(splicer: Splicer, copies: int) -> Iterator[Clip]:
    """Hosts of both classes with inserts of both classes, so that a join says nothing of either."""
    for position in (p for label in Label for p in splicer.hosts(label)):
        for copy in range(copies):
            labels = [list(Label)[k] for k in splicer.rng.integers(2, size=6)]
            clip = splicer.edited(position, labels, (0, *TRAINING_FADES))
            yield _described(
                clip, id=f"{clip.info.id}_mosaic{copy}", text=None, group=None, role=None
            )


def splice_dataset(
    kind: Literal["cases", "corpus", "mosaics"],
    dataset: Dataset,
    out: Path,
    count: int | None = None,
    fades: Sequence[Seconds] = EVALUATION_FADES,
    seed: int = 0,
    any_speaker: bool = False,
) -> Dataset:
    """`count` is the number of cases (500), or of copies of each host (1)."""
    check_new_folder(out)
    if count is not None and count < 1:
        raise EarmarkError(f"the count must be at least 1, not {count}")
    splicer = Splicer(dataset, seed, not any_speaker)
    makers = {"cases": partial(cases, fades=fades), "corpus": partial_corpus, "mosaics": mosaics}
    clips = makers[kind](splicer, count or (500 if kind == "cases" else 1))  # type: ignore[operator]
    with TemporaryDirectory(".partial", ".", out.parent) as scratch:
        entries = []
        with progress("Splicing", None) as advance:
            for number, clip in enumerate(clips):
                payload, suffix = encode_lossless(clip.audio, clip.sample_rate)
                (file := Path(scratch, f"{number}.{suffix}")).write_bytes(payload)
                entries.append(Entry(file, clip.info))
                advance(1)
        if not any(entry.info.edits for entry in entries):
            raise EarmarkError(f"{dataset.path}: no host and donor hold enough speech to splice")
        return write_datasets(entries, out)[""]


def _described(clip: Clip, **changes: Any) -> Clip:
    return replace(clip, info=replace(clip.info, **changes))
