"""Whether this machine can do Earmark's work."""

import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

_LIBRARIES = ("earmark", "torch", "lightning", "transformers", "numpy", "polars", "av", "wandb")
_TRIAL = (sys.executable, "-m", "earmark_training.trial_run")
_TRIAL_SECONDS = 55
_LAUNCHERS = ("SLURM_", "TORCHELASTIC_", "MASTER_", "LOCAL_", "OMPI_", "PMI_", "WORLD_SIZE")
_TOLERANCE = 1e-6
_LEAST_SPACE = 10**9  # bytes; the features of about an hour of audio
_RATE = 16_000

Status = Literal["ok", "missing", "failed"]  # what is missing is needed only by those who name it


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str


def examine() -> list[Check]:
    """Every check is made, whichever fail."""
    return [_checked("versions", _versions), *_devices(), *_audio(), _checked("cache", _cache)]


def _checked(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, "ok", check())
    except Exception as error:
        from earmark_audio.channels.codec import MissingCodecError

        status: Status = "missing" if isinstance(error, MissingCodecError) else "failed"
        return Check(name, status, str(error) or type(error).__name__)


def _versions() -> str:
    from importlib.metadata import version

    found = [f"{name} {version(name)}" for name in _LIBRARIES]
    return ", ".join([f"python {platform.python_version()}", *found])


def _devices() -> list[Check]:
    """The trial runs apart, since a bad driver or link may crash or hang it."""
    own = {k: v for k, v in os.environ.items() if not (k.startswith(_LAUNCHERS) or "RANK" in k)}
    pipe = subprocess.PIPE
    with subprocess.Popen(
        _TRIAL, stdout=pipe, stderr=pipe, text=True, env=own, start_new_session=True
    ) as trial:
        try:
            output, errors = trial.communicate(timeout=_TRIAL_SECONDS)
            problem = "".join(errors.strip().splitlines()[-1:]) or f"status {trial.returncode}"
        except BaseException as error:
            with suppress(ProcessLookupError):
                os.killpg(trial.pid, signal.SIGKILL)
            if not isinstance(error, subprocess.TimeoutExpired):
                raise
            output, problem = trial.communicate()[0], f"it did not end in {_TRIAL_SECONDS} s"
    lines = [json.loads(line) for line in output.splitlines() if line.startswith('{"')]
    found = {key: value for line in lines for key, value in line.items()}
    failure = f"{problem}; for more, run `python {' '.join(_TRIAL[1:])}` with NCCL_DEBUG=INFO"

    def devices() -> str:
        if "gpus" not in found:
            raise RuntimeError(failure)
        gpus = ", ".join(found["gpus"]) or "torch finds no GPU"
        if not found["gpus"] and shutil.which("nvidia-smi"):
            gpus += "; nvidia-smi is installed, so check torch's build"
        return f"{os.cpu_count()} cores; {gpus}"

    def ddp() -> str:
        if trial.returncode or "errors" not in found:
            raise RuntimeError(failure)
        if not all(error <= _TOLERANCE for error in found["errors"]):
            raise RuntimeError(f"the ranks' weights are off by {found['errors']}")
        return f"{len(found['errors'])} process(es) over {found['backend']} train as one does"

    return [_checked("devices", devices), _checked("ddp", ddp)]


def _audio() -> list[Check]:
    decoding = _checked("decoding", _decoding)
    if decoding.status != "ok":
        return [decoding]
    from earmark_audio.channels.catalogue import CODECS

    return [decoding, *(_checked(f"codec {name}", partial(_codec, name)) for name in CODECS)]


def _decoding() -> str:
    import numpy as np

    from earmark_audio.decode import read_audio
    from earmark_audio.encode import encode

    samples = np.arange(_RATE, dtype=np.int16)
    if not np.array_equal(read_audio(encode(samples, _RATE, "flac", "flac"))[0] * 32768, samples):
        raise RuntimeError("FLAC does not come back as it was written; reinstall av")
    return "FLAC comes back exactly"


def _codec(name: str) -> str:
    import numpy as np

    from earmark_audio.channels import Channel
    from earmark_audio.channels.catalogue import CODECS
    from earmark_core.clip import Clip, ClipInfo

    time = np.arange(_RATE, dtype=np.float32) / _RATE
    audio = 0.3 * np.sin(2 * np.pi * 400 * time * (1 + time))
    sweep = Clip(ClipInfo("sweep"), audio.astype(np.float32), _RATE)
    if not 0.3 < Channel(name).apply(sweep).audio.std() / sweep.audio.std() < 3:
        raise RuntimeError("a sweep does not come back at its level")
    if not CODECS[name].conceals:
        return "works"
    Channel(f"{name}:loss=0.1").apply(sweep)
    return "works, also with packet loss"


def _cache() -> str:
    from rich.filesize import decimal

    from earmark_data.feature_cache import cache_root

    (root := cache_root()).mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=root).close()
    free = shutil.disk_usage(root).free
    if free < _LEAST_SPACE:
        raise RuntimeError(f"{root} has only {decimal(free)} free; point EARMARK_CACHE elsewhere")
    return f"{root} has {decimal(free)} free"
