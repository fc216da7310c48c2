"""Tiny data and models under the names that the docs use. Fakes whistle."""

import shutil
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import torch

import earmark
from earmark_audio.encode import encode
from earmark_data.dataset import Dataset
from earmark_models.aasist.model import Aasist
from earmark_models.bundle import Bundle
from earmark_models.tts.griffin_lim import GriffinLim
from tests.earmark_models.tiny_tts import random_f5
from tests.factories import RATE, Spectra, WhistleDetector, faked, noise, write_corpus

HUB = ("microsoft/wavlm-large", "facebook/wav2vec2-base-960h", "facebook/wav2vec2-xls-r-300m")


class StandIns:
    """Each is made once, when a page first names it."""

    def __init__(self, folder):
        self.folder = folder

    def __getitem__(self, name):
        path = self.folder / name.replace("/", "-")
        if not path.exists():
            torch.manual_seed(0)
            MAKERS[name](path, self)
        return path

    def provide(self, names, page):
        """Copy into the current folder those that the page has not made itself."""
        for name in filter(MAKERS.__contains__, names):
            path = Path(name)
            if not any(own.is_file() for own in (path, *path.glob("*"))):
                source = self[SPECIAL.get((page.name, name), name)]
                path.parent.mkdir(parents=True, exist_ok=True)
                folder = partial(shutil.copytree, dirs_exist_ok=True)
                (folder if source.is_dir() else shutil.copy)(source, path)


def clip(name, seconds, fake):
    audio = noise(seconds, zlib.crc32(name.encode()))
    return faked(audio) if fake else audio


def dataset(path, _, clips=20, seconds=0.8, speakers=5):
    """No two datasets share a clip or a speaker. Their first two clips last 2 s or more."""
    (source := path.with_name(f"{path.name}-audio")).mkdir()
    name, lines = path.name, []
    for number in range(clips):
        id, fake = f"{name}{number}", number % 2
        audio = clip(id, max(seconds, 2 * (number < 2)), fake)
        soundfile.write(source / f"{id}.flac", audio, RATE)
        label = f"spoof,A0{number // 2 % 2 + 1},0.2-0.6" if fake else "bonafide,,"
        lines.append(f"{id}.flac,{label},{name}{number // 2 % speakers},go on{'.' * number}")
    (source / "clips.csv").write_text("\n".join(["file,label,attack,spans,speaker,text", *lines]))
    earmark.prepare("table", source / "clips.csv", path)


def table(path, _, sizes):
    """Its paths are absolute, so that it can be copied alone."""
    folder = path.with_suffix("")
    header, *rows = write_corpus(folder, sizes).read_text().splitlines()
    path.write_text("\n".join([header, *(f"{folder}/{row}" for row in rows)]))


def corpus(path, _, protocol, audio, row):
    for split in ("train", "dev", "eval"):
        rows = []
        for number, label in enumerate(["bonafide", "spoof"] * 2):
            fields = {"split": split, "id": f"{split[0].upper()}_{number:010d}", "label": label}
            (file := path / audio.format(**fields)).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(file, clip(str(file.relative_to(path)), 1, number % 2), RATE)
            rows.append(row.format(**fields, attack=["-", "A01"][number % 2]))
        (path / protocol.format(split=split)).write_text("\n".join(rows))


_ROW = "{split}1 {id} - {attack} {label}"


def partial_spoof(path, _):
    corpus(path, _, "PartialSpoof.LA.cm.{split}.trl.txt", "{split}/con_wav/{id}.wav", _ROW)
    for split in ("train", "dev", "eval"):
        cells = {f"{split[0].upper()}_{n:010d}": np.full(100, "10"[n % 2]) for n in range(4)}
        np.save(path / f"{split}_seglab_0.01.npy", cells)


def frames(path, stand_ins):
    data, rng = Dataset(stand_ins[f"data/{path.stem}"]), np.random.default_rng(0)
    counts = (data.durations / 0.02).round().astype(int)
    np.save(path, {id: rng.random(n) for id, n in zip(data.index["id"], counts, strict=True)})


def spoken(path, stand_ins):
    path.mkdir()
    for id in Dataset(stand_ins["ljspeech"]).index["id"]:
        soundfile.write(path / f"{id}.wav", clip(f"spoken {id}", 1, True), RATE)


def call(path, _):
    audio = clip("call", 4.5, True)
    if path.suffix == ".m4a":
        path.write_bytes(encode(audio, RATE, "mp4", "aac"))
    else:
        soundfile.write(path, np.stack([audio, audio], 1), RATE)


def encoder(path, _):
    from transformers import Wav2Vec2Config, Wav2Vec2FeatureExtractor, Wav2Vec2Model

    widths = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
    convolutions = {"conv_dim": [8, 8], "conv_kernel": [80, 5], "conv_stride": [80, 4]}
    config = Wav2Vec2Config(
        num_hidden_layers=6, num_conv_pos_embeddings=4, **widths, **convolutions
    )
    Wav2Vec2Model(config).save_pretrained(path)
    Wav2Vec2FeatureExtractor().save_pretrained(path)


def detector(path, stand_ins, build=WhistleDetector):
    built = build()
    next(built.parameters()).data += zlib.crc32(path.name.encode()) / 2**40  # no two are the same
    earmark.calibrate(bundle := Bundle.create(path, built), stand_ins["data/dev"])
    if path.name == "aasist":
        earmark.stream.calibrate(bundle, stand_ins["data/dev"], "clean", onset=False)


def model(build):
    return lambda path, _: Bundle.create(path, build())


def named(names, maker):
    return dict.fromkeys(names.split(), maker)


def small_f5():
    return random_f5(sample_rate=RATE, bands=40, depth=1, text_depth=1, steps=1)


MAKERS = {
    **named("data/train data/dev data/test data/eval data/wild calls/train", dataset),
    **named("partial/train partial/dev", dataset),
    **named("replay la19/train dev-pairs", partial(dataset, clips=4)),
    **named("ljspeech libri/test-clean libri/dev-clean", partial(dataset, clips=8, speakers=2)),
    **named("libri-short", partial(dataset, clips=24, speakers=12)),
    **named("libri/train-clean-100", partial(dataset, clips=8, speakers=2)),
    **named("data/asvspoof data/mlaad data/audeter", partial(dataset, clips=30, seconds=4)),
    "data/calls": partial(dataset, clips=60, seconds=4, speakers=10),
    "clips.csv": partial(table, sizes=[("train", 8), ("dev", 6), ("test", 20)]),
    "splits.csv": partial(table, sizes=[("train", 8), ("dev", 4), ("test", 4)]),
    "LA": partial(
        corpus,
        protocol="ASVspoof2019.LA.cm.{split}.trl.txt",
        audio="ASVspoof2019_LA_{split}/flac/{id}.flac",
        row=_ROW,
    ),
    "downloads/ASVspoof5": partial(
        corpus,
        protocol="ASVspoof5.{split}.tsv",
        audio="flac/{id}.flac",
        row="{split}1 {id} F - - - - {attack} {label} -",
    ),
    "PartialSpoof": partial_spoof,
    **named("dev.npy eval.npy", frames),
    "piper": spoken,
    **named("call.wav call.m4a in.wav", call),
    **dict.fromkeys(HUB, encoder),
    "AASIST.pth": lambda path, _: torch.save(Aasist().state_dict(), path),
    "small-aasist": partial(detector, build=partial(Aasist, (4, 4), (8, 8), window=4000)),
    **named("aasist run/model probe/model", detector),
    **named("sls aasist-l", partial(detector, build=partial(WhistleDetector, window=RATE))),
    "msclap": model(Spectra),
    **named("f5 tuning/checkpoints/step-001800", model(small_f5)),
    **named("bigvgan vocos", model(partial(GriffinLim, RATE, bands=40, iterations=1))),
}
SPECIAL = {("tracing.md", "aasist"): "small-aasist"}  # it names a part of the model to freeze
