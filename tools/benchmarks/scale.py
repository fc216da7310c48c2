"""Time and peak memory at 1x and 10x, and how much FLAC one loader worker delivers.

    python tools/benchmarks/scale.py [--size 1] [--bundle BUNDLE] [--flac FOLDER]

At size 1, `prepare` and `eval` take 70,000 and 700,000 clips, and `detect` 20 and 200 minutes.
Each command is a process of its own, so its figures include starting Python.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import wave
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import polars as pl

RATE = 16_000
CLIPS, MINUTES = 700_000, 200
FILES = 1000  # the other clips are hard links to these, which are far quicker to make
TARGET = 2000  # seconds of FLAC a second


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    output: str


def run(*words: object, **options: Any) -> Cost:
    """The peak is that of the largest process. Linux counts the parent's in, so it stays small."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak, output)


def write_noise(path: Path, samples: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        for start in range(0, samples, 60 * RATE):
            size = min(60 * RATE, samples - start)
            file.writeframes(rng.integers(-3000, 3000, size, np.int16).tobytes())


def write_clips(path: Path, count: int, *columns: str) -> None:
    """Spoofs score two standard deviations higher, so the EER is 15.87%."""
    number, noise = pl.int_range(count), np.random.default_rng(0).standard_normal(count)
    spoof = number % 5 > 0
    pl.LazyFrame().select(
        id=pl.format("clip{}", number),
        file=pl.format("audio/{}.wav", number),
        label=pl.when(spoof).then(pl.lit("spoof")).otherwise(pl.lit("bonafide")),
        speaker=pl.format("s{}", number % 737),
        attack=pl.when(spoof).then(pl.format("A{}", number % 16)),
        score=2 * spoof + pl.Series(noise),
    ).select("id", *columns).sink_csv(path)


def prepare(work: Path, count: int, options: argparse.Namespace) -> Cost:
    (audio := work / "audio").mkdir(exist_ok=True)
    for number in range(sum(1 for _ in os.scandir(audio)), count):
        if number < FILES:
            write_noise(audio / f"{number}.wav", RATE // 100, number)
        else:
            os.link(f"{audio}/{number % FILES}.wav", f"{audio}/{number}.wav")
    write_clips(work / "clips.csv", count, "file", "label", "speaker", "attack")
    out, workers = work / f"data{count}", ["--workers", options.workers] if options.workers else []
    cost = run("-m", "earmark", "prepare", "table", work / "clips.csv", "--out", out, *workers)
    packed = pl.scan_parquet(out / "index.parquet").select(pl.col("digest").count()).collect()
    require(packed.item() == count, "prepare lost clips")
    return cost


def evaluate(work: Path, count: int, options: argparse.Namespace) -> Cost:
    write_clips(work / "scores.csv", count, "score")
    write_clips(work / "keys.csv", count, "label", "speaker", "attack")
    files = (work / "scores.csv", "--keys", work / "keys.csv")
    cost = run("-m", "earmark", "eval", *files, "--higher-is", "spoof", "--json")
    require(abs(json.loads(cost.output)["eer"] - 0.1587) < 3 / count**0.5, "eval's EER is wrong")
    return cost


def detect(work: Path, seconds: int, options: argparse.Namespace) -> Cost:
    write_noise(work / "long.wav", seconds * RATE, 0)
    bundle = options.bundle or work / "bundle"
    if not bundle.exists():
        run(__file__, "--make-bundle", bundle)
    cost = run("-m", "earmark", "detect", bundle, work / "long.wav", "--json", "--device", "cpu")
    require(json.loads(cost.output)["duration"] == seconds, "detect did not reach the end")
    return cost


def make_encoder(path: Path, **settings: Any) -> None:
    """One thin, untrained layer, so that the time is Earmark's and not the model's."""
    from transformers import Wav2Vec2Config, Wav2Vec2FeatureExtractor, Wav2Vec2Model

    widths = {"hidden_size": 16, "intermediate_size": 16, "num_conv_pos_embeddings": 4}
    layers = {"conv_dim": [16], "conv_kernel": [400], "conv_stride": [320], "num_hidden_layers": 1}
    config = Wav2Vec2Config(num_attention_heads=1, **widths, **layers, **settings)
    Wav2Vec2Model(config).save_pretrained(path)
    Wav2Vec2FeatureExtractor().save_pretrained(path)


def make_bundle(path: Path) -> None:
    from earmark_models.bundle import Bundle
    from earmark_models.encoders.speech import SpeechEncoder
    from earmark_models.heads import TemporalHead
    from earmark_models.probe import FrameProbe

    make_encoder(source := path.with_name("encoder"))
    Bundle.create(path, FrameProbe(SpeechEncoder(str(source), 1), TemporalHead(8, 1, (1,))))


def load(work: Path, flac: Path | None, size: float) -> None:
    """Through the training data module's own loader, with one worker process."""
    from earmark_audio.decode import read_audio
    from earmark_audio.encode import encode_lossless
    from earmark_core.clip import ClipInfo
    from earmark_core.labels import Label
    from earmark_data.corpora.reader import Entry
    from earmark_data.datamodules import InputSpec, WaveformDataModule
    from earmark_data.prepare import write_datasets

    def noise() -> Iterator[Path]:
        for number in range(200):
            write_noise(work / "noise.wav", 4 * RATE, number)
            payload, suffix = encode_lossless(*read_audio(work / "noise.wav"))
            require(suffix == "flac", "the clips are not FLAC")
            (work / f"{number}.flac").write_bytes(payload)
            yield work / f"{number}.flac"

    paths = sorted(flac.rglob("*.flac"))[:1000] if flac else list(noise())
    entries = [
        Entry(
            path, ClipInfo(str(number), list(Label)[number % 2]), "train" if number > 1 else "dev"
        )
        for number, path in enumerate(paths)
    ]
    write_datasets(entries, work / "flac", workers=1)
    data = WaveformDataModule(train=work / "flac/train", dev=work / "flac/dev", num_workers=1)
    data.bind(InputSpec(RATE, 0.25), seed=0)
    data.setup("fit")
    loader, before = data.train_dataloader(), os.times()
    first = sum(sum(batch.durations) for batch in loader)  # starts the worker
    start, seconds = time.perf_counter(), 0.0
    while seconds < 10_000 * size:
        seconds += sum(sum(batch.durations) for batch in loader)
    speed = seconds / (time.perf_counter() - start)
    del loader, data  # ends the worker, whose CPU time is known only then
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    print(
        f"one loader worker: {speed:,.0f} s of FLAC a second (target: {TARGET:,}), "
        f"and {(first + seconds) / cpu:,.0f} for each second of its CPU time"
    )


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise SystemExit(problem)


def main() -> None:
    jobs: dict[str, tuple[Callable[[Path, int, argparse.Namespace], Cost], int, str]] = {
        "prepare": (prepare, CLIPS, "clips"),
        "eval": (evaluate, CLIPS, "clips"),
        "detect": (detect, 60 * MINUTES, "s"),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=1.0, help="multiplies every size")
    parser.add_argument("--only", nargs="+", choices=[*jobs, "loader"], default=[*jobs, "loader"])
    parser.add_argument("--bundle", type=Path, help="for detect; default: a very cheap probe")
    parser.add_argument(
        "--flac", type=Path, help="clips for the loader; default: 4 s of noise each"
    )
    parser.add_argument("--workers", type=int, help="for prepare; with 1, its CPU time is whole")
    parser.add_argument("--make-bundle", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.make_bundle:
        make_bundle(options.make_bundle)
        return
    with TemporaryDirectory() as folder:
        print(f"{'':26}{'wall s':>9}{'CPU s':>9}{'peak MB':>9}")
        for name in filter(jobs.__contains__, options.only):
            job, largest, unit = jobs[name]
            for count in (round(largest * options.size / 10), round(largest * options.size)):
                wall, cpu, megabytes, _ = job(Path(folder), count, options)
                size = f"{count:,} {unit}"
                print(f"{name:10}{size:>16}{wall:9.1f}{cpu:9.1f}{megabytes:9.0f}", flush=True)
        if "loader" in options.only:
            load(Path(folder), options.flac, options.size)


if __name__ == "__main__":
    main()
