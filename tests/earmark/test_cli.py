import json
import subprocess
import sys

import pytest
import soundfile

import earmark
from earmark import quickstart
from tests.factories import PROBE_OPTIONS


def test_the_main_job(cli, toy_table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, _ = cli("prepare", "table", toy_table, "--out", "data")
    assert status == 0
    assert ["data/train", "7", "7"] in [line.split()[:3] for line in out.splitlines()]
    options = [word for key, value in PROBE_OPTIONS.items() for word in (f"--{key}", value)]
    data = ("--data.train", "data/train", "--data.dev", "data/dev")
    assert cli("fit", "--config", "probe/frame", *data, "--out", "run", *options)[:2] == (
        0,
        "run/model\n",
    )
    assert cli("calibrate", "run/model", "data/train")[0] == 1
    assert cli("calibrate", "run/model", "data/dev", "--name", "again")[0] == 0
    assert cli("score", "run/model", "data/eval", "--out", "s.parquet")[0] == 0
    figures = json.loads(cli("eval", "s.parquet", "--json", "--by", "speaker")[1])
    assert (figures["eer"], figures["auc"], figures["frame_resolution"]) == (0, 1, 0.02)
    assert list(figures["breakdown"]["speaker"]) == ["eval0", "eval1", "eval2"]
    assert "Frame EER at 160 ms" in cli("eval", "s.parquet", "--resolution", "0.16")[1]

    files = [toy_table.with_name(name) for name in ("eval.0.wav", "eval.3.wav", "absent.wav")]
    status, out, errors = cli("detect", "run/model", *files, "--json")
    found = [json.loads(line) for line in out.splitlines()]
    assert (status, [line["verdict"] for line in found]) == (1, ["bonafide", "spoof", None])
    assert found[1]["spans"] == [pytest.approx([0.3, 0.7], abs=0.05)]
    assert "absent.wav" in errors


def test_published_scores_give_the_published_figures(cli, shared):
    folder = shared / "data/scores/asvspoof2019-la-eval"
    (keys,), (verifier,) = folder.glob("*.cm.*"), folder.glob("*.asv.*")
    command = ("eval", folder / "AASIST.txt", "--keys", keys, "--asv-scores", verifier, "--json")
    status, _, errors = cli(*command)
    assert (status, "--higher-is" in errors) == (1, True)
    figures = json.loads(cli(*command, "--higher-is", "bonafide")[1])
    assert (round(100 * figures["eer"], 4), round(figures["min_tdcf"], 5)) == (0.8295, 0.02753)


def test_a_threshold_is_on_the_files_own_scale(cli, tmp_path):
    (tmp_path / "s.txt").write_text("a bonafide 9\nb bonafide 4\nc spoof 3\nd spoof 1\n")
    command = ("eval", tmp_path / "s.txt", "--higher-is", "bonafide", "--threshold", 5, "--json")
    figures = json.loads(cli(*command)[1])
    assert (figures["false_alarm_rate"], figures["miss_rate"], figures["f1"]) == (0.5, 0, 0.8)


def test_the_channel_function_writes_what_the_command_does(cli, toy_table, tmp_path):
    source = toy_table.with_name("eval.1.wav")
    earmark.channel("g711-ulaw", str(source), str(tmp_path / "a.wav"))
    assert cli("channel", "g711-ulaw", source, tmp_path / "b.wav")[0] == 0
    assert (tmp_path / "a.wav").read_bytes() == (tmp_path / "b.wav").read_bytes()
    assert (soundfile.read(tmp_path / "a.wav")[0] != soundfile.read(source)[0]).any()


def test_help_and_eval_import_no_torch(tmp_path):
    (tmp_path / "s.txt").write_text("a bonafide 2\nb spoof 1\n")
    program = f"""
import sys
from earmark.cli import build_parser, main
build_parser().format_help()
assert not {{"numpy", "polars", "torch"}} & set(sys.modules)
main(["eval", "{tmp_path}/s.txt", "--higher-is=bonafide", "--report={tmp_path}/r.html"])
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_quickstart_writes_a_report_and_can_be_run_again(tmp_path, capsys):
    options = {**PROBE_OPTIONS, "trainer.max_epochs": 1, "data.batch_size": 32}
    for _ in range(2):
        quickstart.run(str(tmp_path), options)
        assert f"detect {tmp_path}/run/model" in capsys.readouterr().out.splitlines()[-1]
    assert "demonstration" in (tmp_path / "report.html").read_text()
