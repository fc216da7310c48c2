"""What the benchmark of commands reads: the starter set at three sizes, and very small models."""

import shutil
import wave
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

import earmark
from earmark_audio.decode import read_audio
from earmark_core.units import Waveform
from earmark_data.starter_set import STARTER_TABLE
from earmark_models.aasist.model import Aasist
from tools.benchmarks.scale import RATE, make_encoder

# Copies of the starter set, and the seconds of `call.wav`. With no copy, that file is the corpus.
SIZES = {"one": (0, 1), "starter": (1, 60), "large": (9, 3600)}
SPLITS = ("train", "dev", "eval")
PROBE: dict[str, Any] = {
    "model.encoder.name": "models/encoder",
    "model.encoder.layer": 1,
    "model.head.channels": 8,
    "model.lr": 0.01,
    "trainer.max_epochs": 1,
}
TUNING = {"model.synthesiser": "models/tts", "model.bundle_every": 2, "trainer.max_steps": 2}
WINDOWS: dict[str, Any] = {"embedder": "models/encoder:1", "window": 1.0, "hop": 0.5}


def need(name: str | Path) -> Path:
    """Make `SIZE/NAME` or `models/NAME` below the current folder, unless it is there."""
    path = Path(name)
    folder, own = path.parts[:2]
    if not Path(folder, own).exists():
        Path(folder).mkdir(exist_ok=True)
        torch.manual_seed(0)
        (_MODELS if folder == "models" else _DATA)[own](Path(folder, own))
    return path


def amount(path: Path) -> str:
    if path.name == "call.wav":
        return f"{SIZES[path.parts[0]][1]:,} s"
    table = pl.read_csv(need(path.with_name("clips.csv")))
    if path.name == "english":
        table = _english(table)
    elif split := next((split for split in SPLITS if path.name.startswith(split)), None):
        table = table.filter(split=split)
    if path.parts[0] == "starter":
        return f"{len(table)} clips"
    return f"{len(table):,} of 1 s"


@cache
def _starter() -> tuple[pl.DataFrame, list[Waveform]]:
    table = pl.read_csv(STARTER_TABLE)
    return table, [read_audio(STARTER_TABLE.parent / file, RATE)[0] for file in table["file"]]


def _write(path: Path, audio: Waveform) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((audio.clip(-1, 1) * 32767).astype(np.int16).tobytes())


def _call(path: Path) -> None:
    _write(path, np.resize(np.concatenate(_starter()[1]), SIZES[path.parent.name][1] * RATE))


def _corpus(path: Path) -> None:
    """The large one has a second of each clip, since `call.wav` shows the cost of length.

    Each copy has its own level and speakers, so that no clip counts as a duplicate.
    """
    (table, clips), folder, copies = _starter(), path.parent, list[pl.DataFrame]()
    if folder.name == "large":
        table = table.with_columns(spans=pl.when(label="spoof").then(pl.lit("0-1")))
        clips = [np.resize(audio, RATE) for audio in clips]
    (folder / "audio").mkdir()
    for copy in range(SIZES[folder.name][0]):
        own = table.with_columns(
            pl.col("file").str.replace("clip", str(copy)), pl.col("speaker") + str(copy)
        )
        for file, audio in zip(own["file"], clips, strict=True):
            _write(folder / file, audio * (1 - copy / 50))
        copies.append(own)
    if not copies:
        shutil.copy(need(folder / "call.wav"), folder / "audio")
        only = {"file": "audio/call.wav", "spans": "0-1", "text": "to lock"}
        copies.append(table.head(1).with_columns(pl.lit(v).alias(k) for k, v in only.items()))
    pl.concat(copies).write_csv(folder / "clips.csv")


def _english(table: pl.DataFrame) -> pl.DataFrame:
    return table.filter(language="en").head(20)


def _dataset(choose: Callable[[pl.DataFrame], pl.DataFrame], path: Path) -> None:
    table = choose(pl.read_csv(need(path.with_name("clips.csv"))))
    table.drop("split").write_csv(listed := path.with_suffix(".csv"))
    earmark.prepare("table", listed, path)


def _split(path: Path) -> None:
    _dataset(lambda table: table.filter(split=path.name), path)


def _scores(bundle: str, path: Path) -> None:
    earmark.score(need(bundle), need(path.with_name("all")), path)


def _prefixes(path: Path) -> None:
    data = need(path.with_name(path.stem))
    earmark.stream.scores(need("models/probe"), data, path, step=1)


def _frames(path: Path) -> None:
    table = pl.read_parquet(need(path.with_name("scores.parquet")))
    arrays: dict[str, Any] = dict(table.select("id", "frame_scores").iter_rows())
    np.savez(path, **arrays)


def _conditions(path: Path) -> None:
    earmark.trace.conditions(need(path.with_name("eval")), path, "griffin-lim")


def _fit(recipe: str, options: dict[str, Any], path: Path) -> Path:
    run = path.with_name(f"{path.name}-run")
    earmark.fit(recipe, need("starter/train"), need("starter/dev"), run, options)
    return run


def _probe(path: Path) -> None:
    need("models/encoder")
    run = _fit("probe/frame", PROBE | {"trainer.max_epochs": 3, "seed": len(path.name)}, path)
    earmark.stream.calibrate(run / "model", "starter/dev", ["g711-ulaw"], step=0.5)
    (run / "model").rename(path)


def _tts(path: Path) -> None:
    short = {"trainer.max_steps": 2, "trainer.val_check_interval": 2}
    (_fit("tts/pretrain-tiny", short, path) / "model").rename(path)


def _tuning(path: Path) -> None:
    """Its rate is too low to change a weight, so that its checkpoint qualifies."""
    need("models/tts")
    _fit("tts/adversarial-tiny", TUNING | {"model.lr": 1e-30}, path).rename(path)


def _experts(path: Path) -> None:
    need("models/encoder")
    experts = {"first": [need("starter/train")]}
    earmark.coherence.fit(experts, need("starter/dev"), path, **WINDOWS)


def _aasist(path: Path) -> None:
    earmark.import_checkpoint("aasist", need("models/AASIST.pth"), path)


def _study(path: Path) -> None:
    need("models/encoder")
    arms = {"probe": {"recipe": "probe/frame", "options": PROBE}}
    path.write_text(f"study: earmark_studies.recipes.RecipeStudy\narms: {arms}\nseeds: [1, 2]\n")


_DATA: dict[str, Callable[[Path], object]] = {
    "call.wav": _call,
    "clips.csv": _corpus,
    "audio": _corpus,
    "all": partial(_dataset, lambda table: table),
    "english": partial(_dataset, _english),
    **dict.fromkeys(SPLITS, _split),
    "scores.parquet": partial(_scores, "models/probe"),
    "coherence.parquet": partial(_scores, "models/experts"),
    "dev.parquet": _prefixes,
    "eval.parquet": _prefixes,
    "frames.npz": _frames,
    "eval-conditions": _conditions,
}
_MODELS: dict[str, Callable[[Path], object]] = {
    # A group norm over such wide patches would cost more than all the rest.
    "encoder": partial(make_encoder, feat_extract_norm="layer"),
    "probe": _probe,
    "second-probe": _probe,
    "AASIST.pth": lambda path: torch.save(Aasist().state_dict(), path),
    "aasist": _aasist,
    "tts": _tts,
    "tuning": _tuning,
    "experts": _experts,
    "study.yaml": _study,
}
