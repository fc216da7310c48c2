import json
import sys

import pytest

from earmark import doctor


def examine(cli):
    status, output, errors = cli("doctor", "--json")
    return status, {check.pop("name"): check for check in json.loads(output)}, errors


def test_this_machine_passes_and_a_missing_codec_is_no_failure(cli, monkeypatch):
    monkeypatch.setattr(doctor, "_TRIAL_SECONDS", 300)  # the machine may be busy
    monkeypatch.delenv("EARMARK_EVS_ENCODER", raising=False)
    monkeypatch.setenv("SLURM_NTASKS", "8")
    status, checks, _ = examine(cli)
    assert status == 0, checks
    assert "train as one does" in checks["ddp"]["detail"]
    assert checks["codec evs"]["status"] == "missing"
    assert "EARMARK_EVS_ENCODER" in checks["codec evs"]["detail"]


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("import time; time.sleep(99)", "did not end"),
        ("raise SystemExit('no driver')", "no driver"),
        ("""print('{"gpus": [], "backend": "nccl", "errors": [0, NaN]}')""", "weights are off"),
    ],
)
def test_failures_are_named_and_stop_no_other_check(cli, monkeypatch, tmp_path, program, cause):
    monkeypatch.setattr(doctor, "_TRIAL", (sys.executable, "-c", program))
    monkeypatch.setattr(doctor, "_TRIAL_SECONDS", 0.1 if "sleep" in program else 300)
    (tmp_path / "file").touch()
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "file/cache"))
    status, checks, errors = examine(cli)
    assert status == 1
    assert "ddp, cache" in errors
    assert cause in checks["ddp"]["detail"]
    assert checks["codec g711-alaw"]["status"] == "ok"
