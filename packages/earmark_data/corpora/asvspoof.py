"""The ASVspoof corpora, and the layout that PartialSpoof shares with them."""

import logging
from collections.abc import Iterator
from pathlib import Path

from earmark_core.clip import ClipInfo
from earmark_core.errors import EarmarkError
from earmark_core.keys import read_keys
from earmark_core.labels import Label
from earmark_core.tables import Table
from earmark_data.corpora.listing import Row, listed, whole_clip
from earmark_data.corpora.reader import CorpusReader, Entry
from earmark_data.corpora.tree import Tree, locate

log = logging.getLogger(__name__)


class ProtocolCorpus(CorpusReader):
    """A protocol and a folder of audio for each split. Only listed clips count."""

    splits = ("train", "dev", "eval")
    protocol: str  # globs, with {split} in them
    audio_folder: str
    audio_suffix: str

    def entries(self, source: Path) -> Iterator[Entry]:
        found = False
        for split in self.splits:
            patterns = self.patterns(split)
            protocol, folder = (locate(source, pattern) for pattern in patterns)
            if protocol and folder:
                found = True
                yield from self.split_entries(source, split, protocol, folder)
            elif protocol or folder:
                log.warning("left out %s: %s has no %s", split, source, patterns[bool(protocol)])
        if not found:
            raise EarmarkError(
                f"{source} holds no split with both {self.protocol} and {self.audio_folder}"
            )

    def patterns(self, split: str) -> tuple[str, str]:
        return self.protocol.format(split=split), self.audio_folder.format(split=split)

    def split_entries(self, source: Path, split: str, protocol: Path, folder: Path) -> list[Entry]:
        def describe(row: Row) -> tuple[Path, ClipInfo, str]:
            info = _trial(row)
            return folder / f"{info.id}{self.audio_suffix}", info, split

        return list(listed(read_keys(protocol, self.spoof_is), describe))


def _trial(row: Row) -> ClipInfo:
    return whole_clip(row.pop("id"), Label(row.pop("label")), **row)


class Asvspoof2019LA(ProtocolCorpus):
    protocol = "ASVspoof2019.LA.cm.{split}.tr[nl].txt"
    audio_folder = "ASVspoof2019_LA_{split}/flac"
    audio_suffix = ".flac"


class Asvspoof2021LA(CorpusReader):
    """Each subset is a split, since published results count `eval` alone."""

    track = "LA"

    def entries(self, source: Path) -> Iterator[Entry]:
        def describe(row: Row) -> tuple[Path, ClipInfo, str]:
            split, info = row["subset"].casefold().removesuffix("_track"), _trial(row)
            return tree.file(f"{info.id}.flac"), info, split

        tree = Tree(source)
        if not tree.holds(rf"{self.track}_E_\d+\.flac"):
            raise tree.lacks(f"file such as {self.track}_E_1000001.flac")
        candidates = [path for path in tree.named(r"trial_metadata\.txt") if self._are_keys(path)]
        what = f"CM/trial_metadata.txt for {self.track} (from {self.track}-keys-full.tar.gz)"
        return listed(self._keys(tree.only(candidates, what)), describe)

    def _are_keys(self, path: Path) -> bool:
        """Both tracks, and the speaker verifier, give their keys the same name."""
        with path.open("rb") as file:
            head = file.read(2**16).upper()
        return f"{self.track}_E_".encode() in head and b"TARGET" not in head

    def _keys(self, path: Path) -> Table:
        keys = read_keys(path, self.spoof_is)
        if "subset" not in keys:
            raise EarmarkError(f"{path} has no subset column; expected 8 columns or 13")
        keys.require("subset")
        return keys


class Asvspoof2021DF(Asvspoof2021LA):
    track = "DF"

    def _keys(self, path: Path) -> Table:
        names = {"codec": "compression", "transmission": "origin"}  # early keys look like LA's
        return Table(path, super()._keys(path).frame.rename(names, strict=False))


class Asvspoof5(CorpusReader):
    """Track 1. The final protocols go before those that were used during the challenge."""

    def entries(self, source: Path) -> Iterator[Entry]:
        def describe(row: Row) -> tuple[Path, ClipInfo, str]:
            info = _trial(row)
            return tree.file(f"{info.id}.flac"), info, split

        tree, found = Tree(source), False
        for split in ("train", "dev", "eval"):
            final = tree.named(rf"ASVspoof5\.{split}(\.track_1)?\.tsv")
            protocols = final or tree.named(rf"ASVspoof5\.{split}\.meta(data|infor)\.txt")
            has_audio = tree.holds(rf"{split[0]}_\d+\.flac")
            if protocols and has_audio:
                found = True
                protocol = tree.only(protocols, f"{split} protocol")
                yield from listed(read_keys(protocol, self.spoof_is), describe)
            elif protocols or has_audio:
                lacking = "audio" if protocols else "protocol"
                log.warning("left out %s: %s has no %s for it", split, source, lacking)
        if not found:
            raise tree.lacks("split with both a protocol (ASVspoof5.train.tsv) and audio (flac_T/)")
