"""From audio files to a scored probe: Earmark's commands against DeepFense's, from a cold cache.

    python3 -m venv PEER && PEER/bin/pip install deepfense==0.2.2
    python -m tools.benchmarks.deepfense TABLE --peer PEER [--clips 96 40 80 --peer-epochs 1]

Both get the same clips, frozen encoder, layer, batch size and epochs, on the CPU, and keep the
epoch that is best on dev. Each has its own head, so the EERs need not agree. DeepFense is set up
as its example `backend_mlp.yaml`, with all the help that settings can give:

- It reads an encoder's last layer, so it gets a copy that ends at the layer.
- It runs a frozen encoder in training mode, so that copy has no masking, layer drop or dropout.
  In that mode transformers also back-propagates to the waveform, which no setting turns off.
- Its fixed window is the clips' mean duration if that is under its usual 4 s, so it never hears
  more audio than Earmark, which takes whole clips.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import polars as pl

from earmark_audio.decode import read_audio
from earmark_evaluation.evaluating import evaluate_scores
from tools.benchmarks.timing import check_agreement, report

RATE, USUAL_WINDOW = 16_000, 64_000
SPLITS = {"train": "train", "dev": "val", "test": "test"}  # and DeepFense's names for them
EARMARK = [sys.executable, "-m", "earmark"]
# Run by the peer's Python, so that its own transformers writes the files.
CUT_ENCODER = """
import sys, transformers
name, layer, out = sys.argv[1:]
config = transformers.AutoConfig.from_pretrained(name, num_hidden_layers=int(layer))
if config.do_stable_layer_norm:
    sys.exit(f"{name} ends in a norm, so a cut copy would not give the layer's raw output")
config.update({key: 0.0 for key in config.to_dict() if key.endswith(("dropout", "layerdrop"))})
config.apply_spec_augment = False
transformers.Wav2Vec2Model.from_pretrained(name, config=config).save_pretrained(out)
"""


def run(folder: Path, *words: object) -> list[tuple[float, str]]:
    """Each line that a command prints, with its time."""
    dropped = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    variables = {name: value for name, value in os.environ.items() if name not in dropped}
    variables |= {"EARMARK_CACHE": str(folder / "cache"), "CUDA_VISIBLE_DEVICES": ""}
    with subprocess.Popen(
        list(map(str, words)),
        cwd=folder,
        env=variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        lines = [(time.perf_counter(), line) for line in process.stdout or ()]
    if process.returncode:
        raise SystemExit("".join(line for _, line in lines[-30:]))
    return lines


def choose_clips(table: Path, counts: list[int] | None) -> pl.DataFrame:
    """A seeded draw from each split, with the classes in equal parts; or all the clips."""
    clips = pl.read_csv(table, infer_schema=False).filter(pl.col("split").is_in(list(SPLITS)))
    if counts:
        place = pl.int_range(pl.len()).shuffle(seed=0).over("split", "label")
        wanted = pl.col("split").replace_strict(list(SPLITS), counts)
        clips = clips.filter(2 * place < wanted)
    return clips.with_columns(
        file=pl.Series([str((table.parent / name).resolve()) for name in clips["file"]])
    )


def earmark_job(folder: Path, given: argparse.Namespace, epochs: int) -> Path:
    """Fit and score; the score table."""
    out = folder / f"earmark-{epochs}"
    options = {
        "config": "probe/frame",
        "data.train": "data/train",
        "data.dev": "data/dev",
        "data.batch_size": given.batch_size,
        "model.encoder.name": given.encoder,
        "model.encoder.layer": given.layer,
        "trainer.max_epochs": epochs,
        "out": out,
    }
    run(folder, *EARMARK, "fit", *(f"--{key}={value}" for key, value in options.items()))
    run(folder, *EARMARK, "score", out / "model", "data/test", "--out", out / "scores.parquet")
    return out / "scores.parquet"


def peer_config(folder: Path, given: argparse.Namespace, window: int) -> dict[str, Any]:
    width = json.loads((folder / "encoder/config.json").read_text())["hidden_size"]
    data = {
        name: {
            "dataset_type": "StandardDataset",
            "dataset_names": [split],
            "parquet_files": [f"{split}.parquet"],
            "batch_size": given.batch_size,
            "shuffle": split == "train",
            "base_transform": [{"type": "pad", "max_len": window, "random_pad": split == "train"}],
        }
        for split, name in SPLITS.items()
    }
    encoder = {"source": "huggingface", "ckpt_path": str(folder / "encoder"), "freeze": True}
    return {
        "output_dir": "peer",
        "data": {"sampling_rate": RATE, "label_map": {"bonafide": 1, "spoof": 0}, **data},
        "model": {
            "type": "StandardDetector",
            "frontend": {"type": "wav2vec2", "args": encoder},
            "backend": {"type": "MLP", "args": {"input_dim": width, "projection": [512, 256]}},
            "loss": [{"type": "CrossEntropy", "embedding_dim": 256, "n_classes": 2}],
        },
        "training": {
            "epochs": given.peer_epochs,
            "device": "cpu",
            "optimizer": {"type": "adam", "lr": 0.0005},
            "monitor_metric": "EER",
            "monitor_mode": "min",
            "metrics": {"EER": {}},
        },
    }


def peer_job(folder: Path, given: argparse.Namespace) -> tuple[Path, float]:
    """Train and test; the run's folder, and the seconds of an epoch with its validation."""
    program = given.peer / "bin/deepfense"
    log = run(folder, program, "train", "--config", "peer.yaml")
    (checkpoint,) = folder.glob("peer/*/best_model.pth")
    run(folder, program, "test", "--config", "peer.yaml", "--checkpoint", checkpoint)
    (start,) = (moment for moment, line in log if "Trainable parameters" in line)
    ends = [moment for moment, line in log if "Average Metrics" in line]
    return checkpoint.parent, (ends[-1] - start) / len(ends)


def peer_eer(out: Path) -> float:
    """By Earmark's metric, which must give the figure that DeepFense reports."""
    scores = pl.read_csv(out / "results/predictions/test_predictions.txt").select(
        id=pl.col("ID_audio"),
        label=pl.col("label").replace_strict({1: "bonafide", 0: "spoof"}),
        score=-pl.col("score_class1"),
        status=pl.lit("ok"),
    )
    ours = eer(scores)
    check_agreement(abs(ours - json.loads((out / "results.json").read_text())["EER"]), 1e-6)
    return ours


def eer(scores: Path | pl.DataFrame) -> float:
    summary, _ = evaluate_scores(scores)
    if summary.eer is None:
        raise SystemExit("the test clips need both classes")
    return summary.eer


def set_up(folder: Path, given: argparse.Namespace) -> None:
    """What is not timed: both sides' tables, the download, and a first import of each."""
    clips = choose_clips(given.table, given.clips)
    clips.write_csv(folder / "clips.csv")
    for split in SPLITS:
        listed = clips.filter(split=split).select("label", ID="file", path="file")
        listed.write_parquet(folder / f"{split}.parquet")
    mean = sum(len(read_audio(Path(name), RATE)[0]) for name in clips["file"]) // len(clips)
    window = min(mean, USUAL_WINDOW)
    script = "import deepfense.cli.main" + CUT_ENCODER
    run(folder, given.peer / "bin/python", "-c", script, given.encoder, given.layer, "encoder")
    run(folder, sys.executable, "-c", "import earmark_training.run, earmark_evaluation.scoring")
    (folder / "peer.yaml").write_text(json.dumps(peer_config(folder, given, window)))
    sizes = ", ".join(f"{len(clips.filter(split=split))} {split}" for split in SPLITS)
    print(f"{sizes}; mean {mean / RATE:.2f} s; DeepFense's window {window / RATE:.2f} s")


def compare(folder: Path, given: argparse.Namespace) -> None:
    set_up(folder, given)
    start = time.perf_counter()
    run(folder, *EARMARK, "prepare", "table", "clips.csv", "--out", "data")
    scores = earmark_job(folder, given, given.epochs)
    middle = time.perf_counter()
    out, epoch = peer_job(folder, given)
    measured, left = time.perf_counter() - middle, given.epochs - given.peer_epochs
    print(f"DeepFense took {measured:.1f} s with {given.peer_epochs} epoch(s) of {epoch:.1f} s")
    if left:
        print(f"Its time below is extrapolated: it adds {left} such epoch(s), which did not run.")
    peer = "DeepFense, extrapolated" if left else "DeepFense"
    report({"Earmark": middle - start, peer: measured + left * epoch}, 1, "job")
    print(f"test EER of DeepFense after {given.peer_epochs} epoch(s): {peer_eer(out):.2%}")
    if left:
        as_many = eer(earmark_job(folder, given, given.peer_epochs))
        print(f"test EER of Earmark after {given.peer_epochs} epoch(s): {as_many:.2%}")
    print(f"test EER of Earmark after {given.epochs} epoch(s): {eer(scores):.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("table", type=Path, help="a CSV of file, label (bonafide, spoof), split (train, dev, test)")
    add("--peer", type=Path, required=True, help="a virtual environment with DeepFense")
    add("--encoder", default="facebook/wav2vec2-base-960h")
    add("--layer", type=int, default=2)
    add("--clips", type=int, nargs=3, metavar=("TRAIN", "DEV", "TEST"), help="default: all")
    add("--batch-size", type=int, default=8)
    add("--epochs", type=int, default=8)
    add("--peer-epochs", type=int, help="run only so many, and extrapolate DeepFense's time")
    given = parser.parse_args()
    given.peer = given.peer.resolve()
    given.peer_epochs = min(given.peer_epochs or given.epochs, given.epochs)
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder), given)


if __name__ == "__main__":
    main()
