"""Finding the phones and words of a dataset's clips."""

import logging
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import joblib
import polars as pl
from filelock import FileLock

from earmark_audio.alignment.units import SAMPLE_RATE, Alignment, UnalignableError
from earmark_audio.decode import read_audio
from earmark_core.errors import EarmarkError, some
from earmark_core.files import digest
from earmark_core.progress import progress
from earmark_core.units import Waveform
from earmark_data import alignments
from earmark_data.alignments import SCHEMA, SIDECAR, read_rows, to_row, write_rows
from earmark_data.dataset import Dataset
from earmark_data.shards import read_payload

log = logging.getLogger(__name__)

Row = dict[str, Any]  # of the index, or of the sidecar

ALIGNERS = ("auto", "mfa", "pocketsphinx", "phone-loop")
_WORK = "alignments.partial"
_MFA_ENGLISH = "english_us_arpa"
_CLIPS_PER_SAVE, _CLIPS_PER_MFA_RUN = 128, 10_000
_CLIPS_PER_WORKER = 50  # below this, starting a process costs more than it saves
_ENGLISH = {"eng": "en", "english": "en"}


@dataclass(frozen=True)
class AlignmentCounts:
    aligner: str
    aligned: int
    transcribed: int
    unaligned: dict[str, str]  # the cause, by id


@dataclass(frozen=True)
class _Aligner:
    name: str
    run: Callable[[list[Row]], Iterable[Row]]
    language: str | None = None  # of the text that it needs, if it needs any
    clips_per_run: int = _CLIPS_PER_SAVE


def align_dataset(
    dataset: Dataset | Path | str,
    aligner: str = "auto",
    whisper: str | None = None,
    *,
    textgrids: Path | str | None = None,
    language: str | None = None,
    mfa_model: str | None = None,
    mfa_dictionary: str | None = None,
    device: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> AlignmentCounts:
    """Write a dataset's alignments, go on with a stopped run, or count a finished one's.

    `language` is that of the clips that name none, and of the MFA model. `whisper` defaults to
    whisper-tiny for English and to whisper-small for other languages.
    """
    dataset = dataset if isinstance(dataset, Dataset) else Dataset(dataset)
    folder, language = Path(dataset.path), _language_code(language)
    if workers is not None and workers < 1:
        raise EarmarkError("--workers must be at least 1")
    workers = workers or min(joblib.cpu_count(), 1 + len(dataset) // _CLIPS_PER_WORKER)
    chosen = _choose(folder, aligner, textgrids, language, mfa_model, mfa_dictionary, workers)
    with FileLock(folder / ".alignments.lock"):
        if alignments.has_alignments(dataset) and not overwrite:
            any_will_do = aligner == "auto" and not (textgrids or mfa_model)
            return _count(dataset, _kept(dataset, None if any_will_do else chosen.name, whisper))
        clips = [
            {**clip, "language": _language_of(clip) or language, "transcriber": None}
            for clip in dataset.index.iter_rows(named=True)
        ]
        work = folder / _WORK
        work.mkdir(exist_ok=True)
        if chosen.language:
            whisper = whisper or f"openai/whisper-{'tiny' if chosen.language == 'en' else 'small'}"
            _add_transcripts(folder, clips, chosen.language, whisper, device)
        run = partial(_align, chosen)
        rows = _in_parts(work, "Aligning", chosen.name, clips, chosen.clips_per_run, run)
        counts = _count(dataset, rows)
        if counts.aligned:
            write_rows(rows, folder / SIDECAR)
        shutil.rmtree(work)
    if not counts.aligned:
        raise EarmarkError(f"{dataset.path}: no clip could be aligned, so nothing was written")
    return counts


def _choose(
    folder: Path,
    name: str,
    textgrids: Path | str | None,
    language: str | None,
    model: str | None,
    dictionary: str | None,
    workers: int,
) -> _Aligner:
    if name not in ALIGNERS:
        raise EarmarkError(f"unknown aligner {name!r}; use {', '.join(ALIGNERS)}")
    if not all(map(find_spec, ("num2words", "pocketsphinx", "praatio"))):
        raise EarmarkError("alignment needs an extra: pip install '.[align]' in Earmark's folder")
    if textgrids and (name != "auto" or model or dictionary):
        raise EarmarkError("--textgrids reads finished alignments, and takes no aligner or model")
    if textgrids:
        return _from_textgrids(Path(textgrids))
    if name == "auto":
        name = "mfa" if model or dictionary or shutil.which("mfa") else "pocketsphinx"
    if name != "phone-loop" and language not in (None, "en") and not model:
        raise EarmarkError(f"the language {language!r} needs --mfa-model, or --aligner phone-loop")
    if name == "mfa":
        if not shutil.which("mfa"):
            raise EarmarkError("the Montreal Forced Aligner's `mfa` is not on the PATH")
        model, spoken = model or _MFA_ENGLISH, language or "en"
        run = partial(_with_mfa, folder, spoken, dictionary or model, model, workers)
        return _Aligner(f"mfa {dictionary or model} {model}", run, spoken, _CLIPS_PER_MFA_RUN)
    if model or dictionary:
        raise EarmarkError(f"{name} takes no MFA model or dictionary")
    job = joblib.delayed(partial(_with_sphinx, folder, name))
    return _Aligner(
        name,
        lambda clips: joblib.Parallel(workers)(map(job, clips)),
        "en" if name == "pocketsphinx" else None,
        _CLIPS_PER_SAVE * 4,
    )


def _kept(dataset: Dataset, aligner: str | None, whisper: str | None) -> pl.DataFrame:
    """The stored rows, if they answer the request."""
    alignments.read_alignments(dataset, "phones")  # refuses stale ones
    rows = alignments.current_rows(dataset, read_rows(dataset.path / SIDECAR))
    for wanted, column in ((aligner, "aligner"), (whisper, "transcriber")):
        if wanted and (others := set(rows[column].drop_nulls()) - {wanted}):
            raise EarmarkError(
                f"{dataset.path} has alignments made with {some(others)}; "
                "pass --overwrite to replace them"
            )
    log.info("%s is aligned already; --overwrite aligns it again", dataset.path)
    return rows


def _count(dataset: Dataset, rows: pl.DataFrame) -> AlignmentCounts:
    unaligned = dict(rows.drop_nulls("error").select("id", "error").iter_rows())
    by_cause = defaultdict(list)
    for name, cause in unaligned.items():
        by_cause[cause].append(name)
    for cause, names in by_cause.items():
        log.warning("%s: %d not aligned (%s): %s", dataset.path, len(names), some(names), cause)
    aligned, transcribed = len(rows) - len(unaligned), rows["transcriber"].count()
    return AlignmentCounts(some(rows["aligner"].unique()), aligned, transcribed, unaligned)


def _in_parts(
    work: Path,
    step: str,
    settings: object,
    clips: list[Row],
    size: int,
    run: Callable[[list[Row]], Iterable[Row]],
) -> pl.DataFrame:
    """Save each part as it is done, under a name that holds all that it depends on.

    `earmark_data.parts.in_parts` would make every aligner's process import torch.
    """
    parts = [pl.DataFrame(schema=SCHEMA)]
    with progress(step, len(clips)) as advance:
        for start in range(0, len(clips), size):
            part = clips[start : start + size]
            path = work / f"{digest(step, settings, part)}.parquet"
            if not path.exists():
                write_rows(pl.DataFrame(list(run(part)), schema=SCHEMA), path)
            parts.append(read_rows(path))
            advance(len(part))
    return pl.concat(parts)


def _add_transcripts(
    folder: Path, clips: list[Row], language: str, whisper: str, device: str | None
) -> None:
    @cache
    def load() -> Any:
        from earmark_models.transcriber import Transcriber

        return Transcriber(whisper, device)

    def transcribe(told: str | None, part: list[Row]) -> Iterator[Row]:
        audio = {c["id"]: a for c, a in _readable(folder, part, {}) if a.any()}
        for name, found in zip(audio, load().transcribe(list(audio.values()), told), strict=True):
            yield {"id": name, "transcriber": whisper, **found._asdict()}

    by_id = {clip["id"]: clip for clip in clips}
    for told in (language, None):
        waiting = [clip for clip in clips if not clip["text"] and clip["language"] == told]
        if waiting:
            waiting.sort(key=_duration)
            run = partial(transcribe, told)
            rows = _in_parts(folder / _WORK, "Transcribing", whisper, waiting, _CLIPS_PER_SAVE, run)
            for row in rows.select("id", "text", "language", "transcriber").iter_rows(named=True):
                by_id[row["id"]].update(row)


def _align(aligner: _Aligner, clips: list[Row]) -> Iterator[Row]:
    def is_foreign(clip: Row) -> bool:
        return bool(aligner.language) and clip["language"] not in (None, aligner.language)

    done = {row["id"]: row for row in aligner.run([c for c in clips if not is_foreign(c)])}
    for clip in clips:
        if is_foreign(clip):
            verb = "sounds like" if clip["transcriber"] else "is"
            cause = f"its language {verb} {clip['language']}, and the aligner's is "
            yield to_row(clip, UnalignableError(f"{cause}{aligner.language}"), aligner.name)
        else:
            yield {**done[clip["id"]], "aligner": aligner.name}


def _with_sphinx(folder: Path, name: str, clip: Row) -> Row:
    from earmark_audio.alignment.sphinx import force_align, recognise_phones

    if name == "phone-loop":
        return _attempt(clip, lambda: recognise_phones(_audio(folder, clip)))
    return _attempt(clip, lambda: force_align(_audio(folder, clip), clip["text"] or ""))


def _with_mfa(
    folder: Path, language: str, dictionary: str, model: str, workers: int, clips: list[Row]
) -> list[Row]:
    from earmark_audio.alignment.english import spoken_words
    from earmark_audio.alignment.mfa import Utterance, run_mfa

    def text(clip: Row) -> str:
        return " ".join(spoken_words(clip["text"])) if language == "en" else clip["text"]

    failures: dict[str, UnalignableError] = {}
    readable = _readable(folder, [clip for clip in clips if clip["text"] and text(clip)], failures)
    utterances = (Utterance(c["id"], audio, text(c), c["speaker"]) for c, audio in readable)
    outcomes = {**run_mfa(utterances, dictionary, model, workers), **failures}
    wordless = UnalignableError("the text has no words")
    return [to_row(clip, outcomes.get(clip["id"], wordless)) for clip in clips]


def _from_textgrids(path: Path) -> _Aligner:
    from earmark_audio.alignment.textgrids import TextGridFolder

    grids = TextGridFolder(path)
    return _Aligner(
        f"textgrids {grids.fingerprint}",
        lambda clips: [_attempt(c, partial(grids.read, c["id"], _duration(c))) for c in clips],
    )


def _attempt(clip: Row, align: Callable[[], Alignment]) -> Row:
    try:
        return to_row(clip, align())
    except UnalignableError as error:
        return to_row(clip, error)


def _readable(
    folder: Path, clips: list[Row], failures: dict[str, UnalignableError]
) -> Iterator[tuple[Row, Waveform]]:
    for clip in clips:
        try:
            yield clip, _audio(folder, clip)
        except UnalignableError as error:
            failures[clip["id"]] = error


def _audio(folder: Path, clip: Row) -> Waveform:
    try:
        return read_audio(read_payload(folder, clip), SAMPLE_RATE, clip["id"], stored=True)[0]
    except EarmarkError as error:
        raise UnalignableError(str(error)) from None


def _duration(clip: Row) -> float:
    return clip["samples"] / clip["sample_rate"]


def _language_of(clip: Row) -> str | None:
    named = (field["value"] for field in clip["extra"] if field["name"] == "language")
    return _language_code(next(named, None))


def _language_code(text: str | None) -> str | None:
    """`en` for `en-US`, `en_UK` or `English`."""
    code = re.split(r"[-_\s]", (text or "").strip().casefold())[0]
    return _ENGLISH.get(code, code) or None
