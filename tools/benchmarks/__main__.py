"""Rerun every benchmark, one after another. One whose inputs are absent is skipped, with a reason.

The folder of peers holds:

    aasist, 2021, PartialSpoof, audiodeepfake_public    clones of the repositories of these names
    PartialSpoof-venv, deepfense-venv                   those peers' virtual environments
    msclap-site                                         the packages that docs/coherence.md lists
"""

import argparse
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from earmark_core.media import find_media

FOLDER = Path(__file__).resolve().parent
COHERENCE = "{peers}/audiodeepfake_public {peers}/msclap-site"
PREPARE = "earmark prepare table {table} --out data"
# Each command starts with a script of this folder, or with `earmark` if it makes an input.
BENCHMARKS = {
    "start_up": ["start_up"],
    "commands": ["commands"],
    "aasist": ["aasist {speech} --peer {peers}/aasist --clips 14"],
    "prefixes": ["prefixes {speech} --peer {peers}/aasist --batch-sizes 1"],
    "encoder": ["encoder {speech} --clips 10 --batch-sizes 1 2"],
    "deepfense": [
        "deepfense {table} --peer {peers}/deepfense-venv --clips 96 40 80 --peer-epochs 1"
    ],
    "frame_eer": ["frame_eer --peer {peers}/2021"],
    "localisation": [
        "localisation --peer {peers}/PartialSpoof"
        " --peer-python {peers}/PartialSpoof-venv/bin/python"
    ],
    "codec_round_trip": ["codec_round_trip {recording}"],
    "coherence_embedding": [f"coherence_embedding {COHERENCE} {{librispeech}} --files 4"],
    "coherence_statistics": [f"coherence_statistics {COHERENCE}"],
    "coherence_released": [f"coherence_released {COHERENCE}"],
    "coherence_memory": ["coherence_memory {coherence_bundle}"],
    "alignment_window": ["alignment window {speech}"],
    "alignment_boundaries": ["alignment boundaries {librispeech} {textgrids}"],
    "study": [PREPARE, "study data/train data/dev data/test"],
    "live_calls": [
        PREPARE,
        "earmark import aasist {peers}/aasist/models/weights/AASIST.pth --out aasist",
        "earmark stream calibrate aasist data/dev --channel g711-ulaw",
        "live_calls aasist {speech}",
    ],
    "scale": ["scale"],
    "recipes": [
        PREPARE,
        "recipes --train data/train --dev data/dev --random-weights --options=--config=trainer/gpu"
        " probe/frame detector/aasist detector/xlsr-sls detector/xlsr-mamba detector/xlsr-aasist",
    ],
    "adversarial": ["adversarial"],
}
PROGRAMS = {"codec_round_trip": "ffmpeg", "recipes": "nvidia-smi", "adversarial": "nvidia-smi"}
NOT_BENCHMARKS = {
    *("__main__", "timing", "coherence_peer", "coherence_corpus"),
    *("command_inputs", "command_jobs"),
}
INPUTS = {
    "speech": "a folder of speech",
    "peers": "a folder of the peers, as above",
    "table": "labelled clips in the splits train, dev and test; default: SPEECH/splits.csv",
    "recording": "one file of speech; default: the first in SPEECH",
    "librispeech": "a folder of LibriSpeech clips",
    "textgrids": "their reference alignments",
    "coherence_bundle": "a coherence bundle on MS-CLAP",
}


class Absent(Exception):
    """Why a benchmark cannot run."""


def option(name: str) -> str:
    return "--" + name.replace("_", "-")


def filled(word: str, inputs: dict[str, Path | None]) -> str:
    if not word.startswith("{"):
        return word
    name, _, below = word[1:].partition("}")
    if inputs[name] is None:
        raise Absent(f"needs {option(name)}")
    if not Path(path := f"{inputs[name]}{below}").exists():
        raise Absent(f"{path} does not exist")
    return path


def commands(name: str, inputs: dict[str, Path | None]) -> list[list[str]]:
    """The arguments of `python -m` for each step."""
    if name in PROGRAMS and not shutil.which(PROGRAMS[name]):
        raise Absent(f"{PROGRAMS[name]} is not installed")
    steps = [[filled(word, inputs) for word in line.split()] for line in BENCHMARKS[name]]
    return [
        [first if first == "earmark" else f"tools.benchmarks.{first}", *rest]
        for first, *rest in steps
    ]


def outcome(name: str, inputs: dict[str, Path | None], dry_run: bool) -> str:
    try:
        steps = commands(name, inputs)
    except Absent as reason:
        return f"skipped: {reason}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tools").symlink_to(FOLDER.parent)
        for words in steps:
            print(f"\n$ python -m {shlex.join(words)}", flush=True)
            if (
                not dry_run
                and subprocess.run([sys.executable, "-m", *words], cwd=folder).returncode
            ):
                return "FAILED"
    return "would run" if dry_run else "ran"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, about in INPUTS.items():
        parser.add_argument(option(name), type=lambda text: Path(text).resolve(), help=about)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--dry-run", action="store_true", help="print the commands, and run none")
    given = parser.parse_args()
    inputs = {name: getattr(given, name) for name in INPUTS}
    if absent := [str(path) for path in inputs.values() if path and not path.exists()]:
        parser.error(f"no such file or folder: {', '.join(absent)}")
    if given.speech:
        inputs["table"] = given.table or given.speech / "splits.csv"
        inputs["recording"] = given.recording or next(iter(find_media(given.speech)), None)

    outcomes = {name: outcome(name, inputs, given.dry_run) for name in given.only}
    listed = {lines[-1].split()[0] for lines in BENCHMARKS.values()} | NOT_BENCHMARKS
    for name in sorted({path.stem for path in FOLDER.glob("*.py")} - listed):
        outcomes[name] = "FAILED: add this script to BENCHMARKS"
    print("", *(f"{name:24}{result}" for name, result in outcomes.items()), sep="\n")
    sys.exit(any(result.startswith("FAILED") for result in outcomes.values()))


if __name__ == "__main__":
    main()
