"""Train, evaluate and stress-test audio deepfake detectors. Each command is a function here."""

from earmark import coherence, datasets, doctor, quickstart, stream, trace
from earmark.api import (
    align,
    audit,
    calibrate,
    channel,
    detect,
    evaluate,
    export,
    fit,
    fuse,
    import_checkpoint,
    import_frames,
    prepare,
    score,
    splice,
    study,
)
from earmark_core.errors import BadFilesError, EarmarkError

__all__ = [
    "BadFilesError",
    "EarmarkError",
    "align",
    "audit",
    "calibrate",
    "channel",
    "coherence",
    "datasets",
    "detect",
    "doctor",
    "evaluate",
    "export",
    "fit",
    "fuse",
    "import_checkpoint",
    "import_frames",
    "prepare",
    "quickstart",
    "score",
    "splice",
    "stream",
    "study",
    "trace",
]
