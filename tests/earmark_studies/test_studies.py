import multiprocessing
import os
import shutil
import signal
from pathlib import Path
from unittest.mock import Mock

import pytest
import yaml

import earmark
from earmark import EarmarkError
from earmark_core.files import work_folder
from earmark_core.shipped import shipped_names
from earmark_evaluation.report.blocks import Section, Table
from earmark_models.bundle import Bundle
from earmark_studies.runner import parse_study
from earmark_studies.study import Findings, Study
from earmark_studies.workspace import Workspace
from tests.factories import WhistleDetector

MADE = []


class Squares(Study):
    def __init__(self, numbers: list[int], name: str = "x") -> None:
        self.numbers, self.name = numbers, name

    def run(self, workspace):
        def square(number, path: Path):
            path.write_text(str(number**2))
            if number == 13 and multiprocessing.parent_process():
                os.kill(os.getpid(), signal.SIGKILL)
            if number < 0:
                raise OSError("disk full")
            MADE.append(number)

        paths = [
            workspace.step("s.txt", {"n": n}, lambda p, n=n: square(n, p)) for n in self.numbers
        ]
        table = Table("Squares", (self.name,), [[path.read_text()] for path in paths])
        return Findings("Squares", {"squares": table.rows}, [Section("All", [table])])


@pytest.fixture
def run(tmp_path):
    MADE.clear()
    (tmp_path / "s.yaml").write_text(yaml.dump({"study": f"{__name__}.Squares", "numbers": [2]}))
    return lambda **options: earmark.study(tmp_path / "s.yaml", tmp_path / "out", options)


def test_finished_steps_are_kept_and_broken_ones_are_not(run, tmp_path):
    with pytest.raises(OSError, match="disk full"):
        run(numbers=[2, -3])
    assert len(list((tmp_path / "out").rglob("*.txt"))) == 1
    results = run(numbers=[2, 3])
    assert (results["squares"], MADE) == ([["4"], ["9"]], [2, 3])
    assert [len(step["sha256"]) for step in results["steps"].values()] == [64, 64]


def test_other_settings_replace_a_report_only_when_asked(run):
    run()
    with pytest.raises(EarmarkError, match="another numbers"):
        run(numbers=[2, 5])
    assert run(numbers=[2, 5], overwrite=True)["squares"] == [["4"], ["25"]]
    assert MADE == [2, 5]


def test_an_unknown_key_is_refused(run, tmp_path):
    with pytest.raises(EarmarkError, match="nmbers"):
        run(nmbers=[1])
    assert not (tmp_path / "out").exists()


def test_text_stays_text_in_latex(run, tmp_path):
    run(name=r"\input{x} 5% a_b")
    assert r"\textbackslash{}input\{x\} 5\% a\_b \\" in (tmp_path / "out/tables.tex").read_text()


@pytest.mark.parametrize("name", [name for name in shipped_names("study") if "starter" in name])
def test_starter_studies_need_no_options(name):
    assert issubclass(parse_study([name, "--out=x"])[0], Study)


def test_an_import_that_fails_in_a_studys_module_is_named(tmp_path, monkeypatch):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/trial.py").write_text("import absent_library")
    (tmp_path / "s.yaml").write_text("study: lab.trial.Trial")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(EarmarkError, match="No module named 'absent_library'"):
        parse_study([str(tmp_path / "s.yaml"), "--out=x"])


def test_a_killed_study_resumes_and_leaves_no_litter(run, tmp_path):
    process = multiprocessing.get_context("fork").Process(target=lambda: run(numbers=[2, 13]))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert list((tmp_path / "out").glob(".*.partial"))
    assert (run(numbers=[2, 13])["squares"], MADE) == ([["4"], ["169"]], [13])
    assert not list((tmp_path / "out").glob(".*.partial"))


def test_two_live_studies_cannot_share_a_folder(run, tmp_path):
    held = work_folder(tmp_path / "out", ".earmark-study")
    with held, pytest.raises(EarmarkError, match="another run"):
        run()


def test_no_report_appears_without_its_results(run, tmp_path, monkeypatch):
    monkeypatch.setattr("earmark_studies.runner.to_latex", Mock(side_effect=OSError("disk full")))
    with pytest.raises(OSError, match="disk full"):
        run()
    assert [path.suffix for path in (tmp_path / "out").glob("[!.]*")] == [".txt"]


def test_a_changed_bundle_makes_a_new_run(toy, tmp_path):
    options, found = {"model.bundle": str(tmp_path / "base"), "trainer.max_steps": 1}, []
    for dropout in (0.0, 0.1):
        base = Bundle.create(tmp_path / "base", WhistleDetector(dropout=dropout))
        made = Workspace(tmp_path).fit("a", "adaptation/plain", toy["train"], toy["dev"], options)
        found.append(made.manifest["model"]["init_args"]["dropout"])
        shutil.rmtree(base.path)
    assert found == [0.0, 0.1]


def test_a_run_cannot_start_processes_of_its_own(toy, tmp_path):
    options = {"trainer.devices": 2, "trainer.accelerator": "cpu"}
    with pytest.raises(EarmarkError, match="study's own --devices"):
        Workspace(tmp_path).fit("a", "detector/aasist", toy["train"], toy["dev"], options)


class Offset(Squares):
    def __init__(self, offset: int | None = None) -> None:
        super().__init__([offset or 0])


def test_an_option_that_was_unset_counts_as_a_change(tmp_path):
    (config := tmp_path / "s.yaml").write_text(f"study: {__name__}.Offset")
    for _ in range(2):
        earmark.study(config, tmp_path / "out")
    with pytest.raises(EarmarkError, match="another offset"):
        earmark.study(config, tmp_path / "out", {"offset": 3})


@pytest.mark.parametrize(
    ("name", "key"),
    [("streaming", "dev"), ("streaming", "test"), ("coherence", "data")]
    + [("partial-spoof", key) for key in ("train", "dev", "test", "follow_up")],
)
def test_a_signed_url_reaches_a_study_unchanged(name, key):
    url = "https://127.0.0.1/data?sig=a//b/"  # only parsed
    assert parse_study([f"{name}/starter", f"--{key}={url}", "--out=x"])[2][key] == url
