"""Corpora of talking heads. The label is the sound's: a fake video often has genuine audio."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from earmark_core.clip import ClipInfo
from earmark_core.delimited import Names
from earmark_core.errors import EarmarkError
from earmark_core.labels import Label
from earmark_core.tables import LINE, Table, read_table
from earmark_data.corpora.listing import Row, is_true, listed, pick, whole_clip
from earmark_data.corpora.reader import CorpusReader, Entry
from earmark_data.corpora.tree import Tree

log = logging.getLogger(__name__)

_COLUMNS = ("speaker", None, None, "method", None, "type", "race", "gender", "file", "folder")
_TYPE = re.compile(r"(real|fake)video-(?P<audio>real|fake)audio", re.IGNORECASE)


class DeepSpeak(CorpusReader):
    """Versions 2 and 1.1. Recordings without speech are left out."""

    def entries(self, source: Path) -> Iterator[Entry]:
        def describe(row: Row) -> tuple[Path, ClipInfo, str | None]:
            file, voice = Path(row["video_file"]), (row.get("voice") or "real").casefold()
            speaker = _identity(row["identity"])
            if splits and speaker not in splits:
                raise ValueError(f"annotations-split-def.csv has no identity {speaker}")
            label = Label.BONAFIDE if voice == "real" else Label.SPOOF
            about = {"video": row.get("engine") or "real", **pick(row, "script_type")}
            info = whole_clip(file.stem, label, speaker=speaker, attack=voice, **about)
            path = tree.find(file.name) or tree.find_media(file.stem) or tree.root / file
            return path, info, splits.get(speaker)

        tree = Tree(source)
        fakes = tree.only(tree.named(r"annotations-(fake|v\d+)\.csv"), "annotations-fake.csv")
        reals = read_table(tree.one("annotations-real.csv"), ("video_file", "identity"))
        splits = _deepspeak_splits(tree)
        for table in (reals, _deepspeak_fakes(fakes)):
            table.require("video_file", "identity")
            if "script_type" in table:
                spoken = pl.col("script_type").str.to_lowercase().ne_missing("no-speech")
                table = table.filter(spoken)
            yield from listed(table, describe)


def _identity(text: str) -> str:
    return re.sub(r"[.,]0+$", "", text)  # pandas writes 3 as 3.0


def _deepspeak_splits(tree: Tree) -> dict[str, str]:
    if not (path := tree.find("annotations-split-def.csv")):
        log.warning("%s has no annotations-split-def.csv, so there are no splits", tree.root)
        return {}
    table = read_table(path, ("identity", "split"))
    table.require("identity", "split")
    table.require_unique("identity")
    rows = table.frame.select("identity", "split").iter_rows()
    return {_identity(identity): split.casefold() for identity, split in rows}


def _deepspeak_fakes(path: Path) -> Table:
    """With `voice`, the system that made the audio."""
    aliases = {"identity": ("identity_target",), "voice": ("audio_config",)}
    table = read_table(path, ("video_file", "identity", "engine"), aliases)
    if "voice" in table:
        return table
    if (flag := "recording_target_ai_generated") not in table:
        raise EarmarkError(f"{path} has no audio-config column, which says whose audio is fake")
    voices = ["elevenlabs" if is_true(table, *cell) else "real" for cell in table.cells(flag)]
    return table.with_columns(pl.Series("voice", voices))


class FakeAVCeleb(CorpusReader):
    """Names repeat across folders, so an id is the path below the corpus's root."""

    def entries(self, source: Path) -> Iterator[Entry]:
        def layout(cells: list[str]) -> Names | None:  # the header has no name for the last column
            return _COLUMNS if len(cells) == len(_COLUMNS) and _TYPE.fullmatch(cells[5]) else None

        def describe(row: Row) -> tuple[Path, ClipInfo, None]:
            if not (kind := _TYPE.fullmatch(row["type"])):
                raise ValueError(f"the type {row['type']!r} is not like FakeVideo-RealAudio")
            ending = "/".join([*re.split(r"[/\\]", row.pop("folder"))[-4:], row.pop("file")])
            label = Label.SPOOF if kind["audio"].casefold() == "fake" else Label.BONAFIDE
            info = whole_clip(ending.rpartition(".")[0], label, attack="rtvc", **row)
            return tree.file(ending), info, None

        tree = Tree(source)
        table = read_table(tree.one("meta_data.csv"), ("type", "file", "folder"), layout=layout)
        table.require("type", "file", "folder")
        once = table.filter(pl.struct(pl.exclude(LINE, "method")).is_first_distinct())
        return listed(once, describe)
