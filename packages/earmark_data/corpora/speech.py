"""Corpora of genuine speech, with speakers and transcripts."""

import logging
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from earmark_core.clip import ClipInfo
from earmark_core.delimited import Names, read_lines
from earmark_core.errors import EarmarkError
from earmark_core.labels import Label
from earmark_core.tables import read_table
from earmark_data.corpora.listing import Row, listed, pick, whole_clip
from earmark_data.corpora.reader import CorpusReader, Entry
from earmark_data.corpora.tree import Tree

log = logging.getLogger(__name__)

_english = partial(whole_clip, label=Label.BONAFIDE, language="en")


class LibriSpeech(CorpusReader):
    """Each subset, such as `test-clean`, is a split."""

    def entries(self, source: Path) -> Iterator[Entry]:
        tree = Tree(source)
        for path in tree.require(r"\d+-\d+\.trans\.txt", "<speaker>-<chapter>.trans.txt"):
            subset = path.parent.parent.parent.name.casefold()
            split = subset if re.fullmatch(r"(train|dev|test)-(clean|other).*", subset) else None
            for number, line in enumerate(read_lines(path), 1):
                if not (words := line.split()):
                    continue
                name, place = words[0], f"{path}, line {number}"
                if not (parts := re.fullmatch(r"(\d+)-(\d+)-\d+", name)):
                    raise EarmarkError(f"{place}: expected an id such as 12-3456-0007, then text")
                text = " ".join(words[1:]) or None
                info = _english(name, speaker=parts[1], text=text, chapter=parts[2])
                yield Entry(tree.file(f"{path.parent.name}/{name}.flac"), info, split, place)


class LJSpeech(CorpusReader):
    """The text is the normalised one, with numbers in words."""

    def entries(self, source: Path) -> Iterator[Entry]:
        def layout(cells: list[str]) -> Names | None:
            known = len(cells) == 3 and re.fullmatch(r"LJ\d+-\d+", cells[0], re.IGNORECASE)
            return ("id", None, "text") if known else None

        def describe(row: Row) -> tuple[Path, ClipInfo, None]:
            info = _english(row["id"], speaker="LJ", text=row["text"])
            return tree.file(f"{info.id}.wav"), info, None

        tree = Tree(source)
        table = read_table(tree.one("metadata.csv"), ("id", "text"), layout=layout)
        table.require("id")
        if (unlisted := len(tree.named(r"LJ\d+-\d+\.wav")) - len(table.frame)) > 0:
            log.warning("left out %d clip(s) that %s does not list", unlisted, table.path)
        return listed(table, describe)


class Vctk(CorpusReader):
    """Both microphones record the same take, so only one is read."""

    def entries(self, source: Path) -> Iterator[Entry]:
        tree = Tree(source)
        takes = (tree.named(rf"[a-z]\d+_\d+{mic}\.(flac|wav)") for mic in ("_mic1", "_mic2", ""))
        if not (paths := next(filter(None, takes), None)):
            raise tree.lacks("file such as p225_001_mic1.flac")
        for path in paths:
            speaker, take = path.stem.casefold().split("_")[:2]
            transcript = tree.find(f"{speaker}_{take}.txt")  # p315 has none
            text = " ".join(" ".join(read_lines(transcript)).split()) if transcript else None
            yield Entry(path, _english(f"{speaker}_{take}", speaker=speaker, text=text or None))


class VoxPopuli(CorpusReader):
    """The transcribed part, in every language that `source` holds."""

    def entries(self, source: Path) -> Iterator[Entry]:
        def describe(path: Path, row: Row) -> tuple[Path, ClipInfo, str]:
            language = re.fullmatch(r"([a-z]{2})(_accented)?", path.parent.name)
            about = {"speaker": row["speaker_id"], **pick(row, "gender", "accent")}
            info = whole_clip(
                row["id"],
                Label.BONAFIDE,
                text=row["normalized_text"] or row.get("raw_text"),
                language=language and language[1],
                **{name: None if value == "None" else value for name, value in about.items()},
            )
            return path.parent / info.id[:4] / f"{info.id}.ogg", info, path.stem[4:].casefold()

        for path in Tree(source).require(r"asr_(train|dev|test)\.tsv", "asr_<split>.tsv"):
            table = read_table(path, ("id", "normalized_text", "speaker_id"))
            table.require("id")
            yield from listed(table, partial(describe, path))
