"""Corpora of spoofed speech from outside the ASVspoof challenges."""

import logging
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from earmark_core.clip import ClipInfo
from earmark_core.delimited import read_lines
from earmark_core.keys import read_keys
from earmark_core.labels import Label
from earmark_core.media import Part, is_media
from earmark_core.tables import read_table
from earmark_data.corpora.listing import Row, listed, pick, whole_clip
from earmark_data.corpora.parts import tar_members
from earmark_data.corpora.reader import CorpusReader, Entry
from earmark_data.corpora.tree import Tree

log = logging.getLogger(__name__)

_BOOK = re.compile(
    r"(?:^|/)(?P<id>(?:(?:fe)?male/(?P<reader>[^/]+)|mix)/[^/]+/wavs/[^/]+)\.wav$", re.IGNORECASE
)
_PARTITION = re.compile(
    r".*/(?P<id>(?P<domain>audiobook|celebrity|crowdsource|us_congress)"
    r"/(?P<family>[^/]+)/(?P<attack>[^/]+)/(?P<partition>[^/]+))/"
)


class InTheWild(CorpusReader):
    def entries(self, source: Path) -> Iterator[Entry]:
        def describe(row: Row) -> tuple[Path, ClipInfo, None]:
            name = Path(row.pop("id").replace("\\", "/")).stem
            info = whole_clip(name, Label(row.pop("label")), **row)
            return tree.file(f"{name}.wav"), info, None

        tree = Tree(source)
        return listed(read_keys(tree.one("meta.csv"), self.spoof_is), describe)


class MAilabs(CorpusReader):
    """All of M-AILABS, which is genuine. A book under `mix` has no one speaker."""

    def entries(self, source: Path) -> list[Entry]:
        tree = Tree(source)
        if not (entries := list(_books(tree))):
            raise tree.lacks("file such as female/<reader>/<book>/wavs/<name>.wav")
        return entries


def _books(tree: Tree) -> Iterator[Entry]:
    texts: dict[Path, dict[str, str]] = {}
    for path in tree.named(r".+\.wav"):
        if found := _BOOK.search(path.as_posix()):
            if (listing := path.parent.with_name("metadata.csv")) not in texts:
                rows = (
                    line.split("|") for line in (listing.exists() and read_lines(listing)) or ()
                )
                texts[listing] = {row[0]: row[-1].strip() for row in rows if len(row) > 1}
            locales = re.findall(r"/([a-z]{2})_[A-Z]{2}(?=/)", path.as_posix())
            about = {"speaker": found["reader"], "language": locales[-1] if locales else None}
            text = texts[listing].get(path.stem)
            yield Entry(path, whole_clip(found["id"], Label.BONAFIDE, text=text, **about))


class Mlaad(CorpusReader):
    """The fakes, and from M-AILABS, where `source` holds it too, the recordings that they copy."""

    def entries(self, source: Path) -> Iterator[Entry]:
        def describe(folder: Path, row: Row) -> tuple[Path, ClipInfo, None]:
            file = Path(row["path"].replace("\\", "/"))
            original = _BOOK.search((row["original_file"] or "").replace("\\", "/"))
            cloned = _BOOK.search(row.get("reference_speaker") or "")
            info = whole_clip(
                "/".join(file.with_suffix("").parts[-3:]),
                Label.SPOOF,
                speaker=cloned and cloned["reader"],
                attack=row.get("model_name") or folder.name,
                text=row.get("text"),
                original=original and original["id"],
                **pick(row, "language", "architecture"),
            )
            return folder / file.name, info, None

        tree, originals = Tree(source), set()
        tables = tree.require(r"meta\.csv", "meta.csv")
        # A folder that holds both corpora may hold others, with a meta.csv of their own.
        for path in [path for path in tables if path.match("fake/*/*/*")] or tables:
            table = read_table(path, ("path", "original_file"), {"text": ("transcript",)})
            table.require("path")
            for entry in listed(table, partial(describe, path.parent)):
                originals.add(entry.info.extra["original"])
                yield entry
        genuine = [entry for entry in _books(tree) if entry.info.id in originals]
        if len(genuine) < (wanted := len(originals - {None})):
            advice = "unpack M-AILABS there for the genuine side"
            log.warning("%s holds %d of %d originals; %s", source, len(genuine), wanted, advice)
        yield from genuine


class Audeter(CorpusReader):
    """Every clip is a spoof, also in the partition named `bona-fide`, after its source."""

    def entries(self, source: Path) -> Iterator[Entry]:
        tree, packed, domains = Tree(source), set(), set()
        for path in (*tree.named(r".+\.tar"), *tree.media()):
            if not (found := _PARTITION.match(path.as_posix())):
                continue
            about = found.groupdict()
            folder = about.pop("id")
            clips: list[Path | Part] = []
            if not is_media(path.name):
                packed.add(folder)
                clips += tar_members(path)
            elif folder not in packed:  # or it would count twice
                clips.append(path)
            domains.add(about["domain"])
            for clip in clips:
                name = f"{folder}/{Path(clip.name).stem}"
                yield Entry(clip, whole_clip(name, Label.SPOOF, language="en", **about))
        if not domains:
            raise tree.lacks("shard such as audiobook/tts/<system>/<partition>/v0.tar")
        log.info("AUDETER holds only spoofs; mix it with the genuine corpora that it copies")
        if "celebrity" in domains:
            log.warning(
                "AUDETER's celebrity domain copies In-the-Wild: do not train on it for that"
            )
