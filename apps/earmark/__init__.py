"""Train, evaluate and stress-test audio deepfake detectors. Each command is a function here."""

from earmark import datasets, stream, trace
from earmark.api import (
    audit,
    calibrate,
    detect,
    evaluate,
    fit,
    fuse,
    import_checkpoint,
    prepare,
    score,
    splice,
    study,
)
from earmark_core.errors import BadFilesError, EarmarkError

__all__ = [
    "BadFilesError",
    "EarmarkError",
    "audit",
    "calibrate",
    "datasets",
    "detect",
    "evaluate",
    "fit",
    "fuse",
    "import_checkpoint",
    "prepare",
    "score",
    "splice",
    "stream",
    "study",
    "trace",
]
