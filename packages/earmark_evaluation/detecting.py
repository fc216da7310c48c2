"""A verdict for each file, of any length."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earmark_audio.decode import open_audio
from earmark_core.errors import some
from earmark_core.grid import FrameGrid
from earmark_core.labels import Label, Status
from earmark_core.spans import Span, merge_spans
from earmark_core.units import Seconds, Waveform
from earmark_evaluation.judging import FRAME_STEP, Precision, check_precision
from earmark_evaluation.scanning import Scan, scan
from earmark_metrics.calibration import Calibration
from earmark_metrics.joining import join_windows
from earmark_models.bundle import Bundle

_UNCALIBRATED_TEMPERATURE = 1.0  # the mean of the windows' odds
_CELLS = FrameGrid.cells(FRAME_STEP)


@dataclass(frozen=True)
class Detection:
    """`probability` and `verdict` need a calibration; only a spoof has `spans`."""

    file: str
    status: Status
    score: float | None = None
    probability: float | None = None
    verdict: Label | None = None
    spans: tuple[Span, ...] = ()
    duration: Seconds | None = None
    error: str | None = None
    # The score of each 20 ms, or of its window; NaN where there was no signal.
    timeline: NDArray[np.float32] | None = field(default=None, repr=False, compare=False)
    timeline_threshold: float | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        names = ("file", "score", "probability", "verdict", "status", "spans", "duration", "error")
        return {name: getattr(self, name) for name in names}

    def describe(self) -> str:
        if self.score is None:
            return f"no verdict: {self.error or self.status.replace('_', ' ')}"
        if self.verdict is None:
            return f"score {self.score:.2f}, no verdict"
        text = f"{self.verdict}, spoof probability {self.probability:.3f}, score {self.score:.2f}"
        spans = some(f"{start:.2f}-{end:.2f} s" for start, end in self.spans)
        return f"{text}, at {spans}" if spans else text


def detect_files(
    bundle: Bundle,
    files: Sequence[Path],
    calibration: str | None = None,
    precision: Precision = "float32",
) -> Iterator[Detection]:
    check_precision(precision)
    detector, fitted = bundle.detector, bundle.calibration(calibration)

    def blocks(path: Path) -> Iterator[Waveform]:
        with open_audio(path) as reader:
            yield from reader.blocks(detector.sample_rate)

    for path, found in zip(files, scan(detector, map(blocks, files), precision), strict=True):
        yield decide(str(path), found, fitted)


def decide(name: str, found: Scan, calibration: Calibration | None) -> Detection:
    if found.error:
        return Detection(name, Status.UNREADABLE, error=found.error)
    if not found.windows:
        return Detection(name, Status.TOO_SHORT, duration=0.0)
    duration = found.windows[-1][0].end
    scores = [judgement.score for _, judgement in found.windows if judgement.score is not None]
    if not scores:
        return Detection(name, found.windows[0][1].status, duration=duration)
    timeline = _timeline(found, duration)
    if calibration is None:
        score = float(join_windows(scores, _UNCALIBRATED_TEMPERATURE))
        return Detection(name, Status.OK, score, duration=duration, timeline=timeline)
    score = float(join_windows(scores, calibration.join_temperature))
    verdict, probability = calibration.verdict(score), float(calibration.probability(score))
    threshold = calibration.frame_threshold
    threshold = calibration.threshold if threshold is None else threshold
    spans = _CELLS.spans(timeline >= threshold, duration) if verdict == Label.SPOOF else ()
    return Detection(
        name,
        Status.OK,
        score,
        probability,
        verdict,
        merge_spans(spans),
        duration,
        None,
        timeline,
        threshold,
    )


def _timeline(found: Scan, duration: Seconds) -> NDArray[np.float32]:
    """Where the last window overlaps the one before it, the higher score stands."""
    timeline = np.full(_CELLS.count(duration), np.nan, np.float32)
    for span, judgement in found.windows:
        if judgement.score is not None:
            cells = timeline[int(_CELLS.cell_at(span.start)) : _CELLS.count(span.end)]
            values: Any = judgement.score
            if judgement.frame_scores is not None:
                start = float(_CELLS.cell_at(span.start)) * FRAME_STEP - span.start
                own = FrameGrid(start + FRAME_STEP / 2, FRAME_STEP)
                values = _CELLS.project(judgement.frame_scores, own, len(cells))
            np.fmax(cells, values, out=cells)
    return timeline


def caveats(bundle: Bundle) -> list[str]:
    """What a reader of this bundle's verdicts should know."""
    found = [bundle.provenance["notice"]] if bundle.provenance.get("notice") else []
    if tier := getattr(bundle.detector, "tier", None):
        found.append(f"The model pools over {tier}; loose files have none, and get an 80 ms grid.")
    if not bundle.calibration_names():
        command = shlex.join(["earmark", "calibrate", str(bundle.path), "DEV_DATASET"])
        found.append(f"The model has no calibration, so it gives no verdict. Run: {command}")
    return found
