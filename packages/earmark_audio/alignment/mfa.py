"""Running the Montreal Forced Aligner's `mfa align`."""

import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from earmark_audio.alignment.textgrids import read_textgrid
from earmark_audio.alignment.units import SAMPLE_RATE, Alignment, UnalignableError
from earmark_audio.encode import encode
from earmark_audio.pcm import to_pcm
from earmark_core.errors import EarmarkError
from earmark_core.units import Waveform

_LOG_LINES = 15


class Utterance(NamedTuple):
    id: str
    audio: Waveform  # at 16 kHz
    text: str
    speaker: str | None


def run_mfa(
    utterances: Iterable[Utterance], dictionary: str, model: str, jobs: int
) -> dict[str, Alignment | UnalignableError]:
    """Each utterance's outcome, by id. MFA adapts to the speakers, so give it many at once."""
    with tempfile.TemporaryDirectory(prefix="earmark-mfa-") as scratch:
        corpus, out, work = (Path(scratch, name) for name in ("corpus", "out", "work"))
        written = _write_corpus(utterances, corpus)
        if not written:
            return {}
        options = ["--temporary_directory", str(work), "--num_jobs", str(jobs)]
        command = ["mfa", "align", str(corpus), dictionary, model, str(out), *options]
        run = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if run.returncode:
            said = "\n".join((run.stdout + run.stderr).splitlines()[-_LOG_LINES:])
            raise EarmarkError(
                f"`mfa align` failed:\n{said}\nIt needs `mfa model download acoustic {model}` and "
                f"`mfa model download dictionary {dictionary}`; --aligner pocketsphinx does not."
            )
        grids = {path.stem: path for path in out.rglob("*.TextGrid")}
        return {name: _outcome(grids.get(stem), seconds) for stem, name, seconds in written}


def _write_corpus(utterances: Iterable[Utterance], corpus: Path) -> list[tuple[str, str, float]]:
    """A folder for each speaker. Names are numbers, as ids and speakers may hold anything."""
    speakers: dict[str | int, int] = {}
    written = []
    for number, (name, audio, text, speaker) in enumerate(utterances):
        folder = corpus / f"s{speakers.setdefault(speaker or number, len(speakers))}"
        folder.mkdir(parents=True, exist_ok=True)
        wav = encode(to_pcm(audio), SAMPLE_RATE, "wav", "pcm_s16le")
        (folder / f"u{number}.wav").write_bytes(wav)
        (folder / f"u{number}.lab").write_text(text, encoding="utf-8")
        written.append((f"u{number}", name, len(audio) / SAMPLE_RATE))
    return written


def _outcome(path: Path | None, duration: float) -> Alignment | UnalignableError:
    try:
        return read_textgrid(path, duration) if path else UnalignableError("MFA did not align it")
    except UnalignableError as error:
        return error
