"""Corpora of genuine and generated music. `song` ties clips that must stay in one split."""

import logging
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from earmark_core.clip import ClipInfo
from earmark_core.delimited import Names, find_header
from earmark_core.errors import EarmarkError, some
from earmark_core.labels import Label
from earmark_core.tables import Table, column_name, read_table
from earmark_data.corpora.listing import Row, is_true, listed, pick, whole_clip
from earmark_data.corpora.parts import Stem
from earmark_data.corpora.reader import CorpusReader, Entry
from earmark_data.corpora.tree import Tree

log = logging.getLogger(__name__)

_STREAMS = ("mixture", "drums", "bass", "other", "vocals")  # in the order of a .stem.mp4
_GENERATORS = ("musicgen_medium", "musicldm", "audioldm2", "stable_audio_open", "mustango")
_CAPS = {**dict.fromkeys((*_GENERATORS, "sunocaps"), Label.SPOOF), "musiccaps": Label.BONAFIDE}
_SONICS_SHORTEST = 30  # seconds
_FMA_COLUMNS = {
    "split": ("set", "split"),
    "speaker": ("artist", "id"),
    "genre": ("track", "genre_top"),
    "licence": ("track", "license"),
}


class Musdb18(CorpusReader):
    """The mixtures, of MUSDB18 or MUSDB18-HQ. The artist stands as the speaker."""

    stems: tuple[str, ...] = ("mixture",)

    def entries(self, source: Path) -> Iterator[Entry]:
        for path in Tree(source).require(r".+\.stem\.mp4|mixture\.wav", ".stem.mp4 or mixture.wav"):
            packed = path.suffix.lower() == ".mp4"
            place = path.with_name(path.name[: -len(".stem.mp4")]) if packed else path.parent
            song, folder = place.name, place.parent.name.casefold()
            streams = {
                stem: (path, number) if packed else (place / f"{stem}.wav", 0)
                for number, stem in enumerate(_STREAMS)
            }
            for stem in self.stems:
                file, number = streams.get(stem, streams["mixture"])
                less = streams["vocals"] if stem == "instrumental" else None
                audio = Stem(file, f"{stem}.wav", number, less) if packed or less else file
                about = {"speaker": song.partition(" - ")[0], "song": song, "stem": stem}
                info = whole_clip(f"{song}/{stem}", Label.BONAFIDE, **about)
                yield Entry(audio, info, folder if folder in ("train", "test") else None)


class Musdb18Stems(Musdb18):
    """Every stem, and the mixture less the vocals."""

    stems = (*_STREAMS, "instrumental")


class FakeMusicCaps(CorpusReader):
    """A folder for each generator; the one named MusicCaps is genuine."""

    def entries(self, source: Path) -> Iterator[Entry]:
        tree = Tree(source)
        paths = tree.media()
        known = [path for path in paths if path.parent.name.casefold() in _CAPS]
        if not known:
            raise tree.lacks(f"audio in a generator's folder ({some(_GENERATORS)})")
        if others := sorted({path.parent for path in paths} - {path.parent for path in known}):
            log.warning("left out folders that name no known generator: %s", some(others))
        for path in known:
            folder, song = path.parent.name, path.stem
            label = _CAPS[folder.casefold()]
            yield Entry(path, whole_clip(f"{folder}/{song}", label, attack=folder, song=song))


class Sonics(CorpusReader):
    """The official selection. Genuine songs are not shipped, so those that are present count."""

    def entries(self, source: Path) -> Iterator[Entry]:
        def fake(row: Row) -> tuple[Path, ClipInfo, str]:
            about = {"attack": row.get("algorithm") or row.get("source"), "kind": row.get("label")}
            info = whole_clip(row["filename"], Label.SPOOF, **about, **pick(row, "genre"))
            return tree.file(f"{info.id}.mp3"), info, row["split"].casefold()

        def real(row: Row) -> tuple[Path, ClipInfo, str]:
            info = whole_clip(row["filename"], Label.BONAFIDE, speaker=row.get("artist"))
            return tree.find_media(info.id) or tree.root, info, row["split"].casefold()

        tree = Tree(source)
        yield from listed(_sonics_songs(tree.one("fake_songs.csv")), fake)
        if not tree.find("real_songs.csv"):
            log.warning("%s has no real_songs.csv, so every clip is a spoof", source)
            return
        songs = list(listed(_sonics_songs(tree.one("real_songs.csv")), real))
        present = [entry for entry in songs if entry.path != tree.root]
        if len(present) < len(songs):
            log.warning("%s has audio for %d of %d genuine songs", source, len(present), len(songs))
        yield from present


def _sonics_songs(path: Path) -> Table:
    table = read_table(path, ("filename", "split", "duration", "no_vocal"))
    table.require("filename", "split")
    table = table.with_numbers("duration")
    sung = pl.Series([not is_true(table, line, text) for line, text in table.cells("no_vocal")])
    return table.filter(sung, pl.col("duration") >= _SONICS_SHORTEST)


class Fma(CorpusReader):
    """Splits, artists, genres and licences come from tracks.csv, where `source` holds it."""

    def entries(self, source: Path) -> Iterator[Entry]:
        tree = Tree(source)
        paths = tree.require(r"\d{6}\.mp3", "file such as 000002.mp3")
        table = tree.find("tracks.csv")
        if not table:
            log.warning("%s has no tracks.csv, so there are no splits or artists", source)
        tracks = _fma_tracks(table) if table else {}
        for path in paths:
            if table and int(path.stem) not in tracks:
                raise EarmarkError(f"{table} has no row that starts with the id of {path}")
            about = dict(tracks.get(int(path.stem), {}))
            split = about.pop("split", None)
            yield Entry(path, whole_clip(path.stem, Label.BONAFIDE, song=path.stem, **about), split)


def _fma_tracks(path: Path) -> dict[int, Row]:
    """Its header takes two rows, a group above each name, and a third names the index."""

    def groups(cells: list[str]) -> Names | None:
        return cells if {"artist", "set", "track"} <= set(map(column_name, cells)) else None

    if not (start := find_header(path, groups)):
        raise EarmarkError(f"{path}: found no header with FMA's groups artist, set and track")
    try:
        with path.open("rb") as file:
            frame = pl.read_csv(
                file, has_header=False, infer_schema=False, skip_lines=start[0], separator=start[1]
            )
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise EarmarkError(f"{path}: check its quotes, separators and encoding ({cause})") from None
    top = frame.filter(pl.any_horizontal(pl.all().str.strip_chars() != "")).head(2)
    header = [tuple(column_name(cell or "") for cell in column) for column in top]
    if lacking := [name for name, cells in _FMA_COLUMNS.items() if cells not in header]:
        raise EarmarkError(f"{path}: its two header rows give no column for the {some(lacking)}")
    columns = {name: pl.nth(header.index(cells)) for name, cells in _FMA_COLUMNS.items()}
    rows = frame.select(id=pl.nth(0), **columns)
    rows = rows.select(pl.all().str.strip_chars().replace("", None)).with_columns(
        pl.col("id").cast(pl.Int64, strict=False), pl.col("split").str.to_lowercase()
    )
    rows = rows.drop_nulls("id")
    if repeated := rows.filter(~pl.col("id").is_first_distinct())["id"].to_list():
        raise EarmarkError(f"{path} has more than one row for the track {some(repeated)}")
    return {row.pop("id"): row for row in rows.iter_rows(named=True)}
