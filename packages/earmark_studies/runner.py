"""From the options of `earmark study` to its report."""

import json
import pkgutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentError, ArgumentParser, Namespace
from jsonargparse.typing import PositiveInt

from earmark_core.errors import EarmarkError
from earmark_core.files import atomic, read_json, to_json, work_folder, write_text
from earmark_core.shipped import find_config, shipped_names
from earmark_core.urls import local_path, redact
from earmark_data.parts import ALONE, Ranks, launched
from earmark_evaluation.report.page import write_page
from earmark_models.provenance import versions
from earmark_studies.latex import to_latex
from earmark_studies.study import Findings, Study
from earmark_studies.workspace import Workspace, file_name, serve
from earmark_training.tracking import Tracking

_MARKER = ".earmark-study"
_HOW_IT_RUNS = ("out", "overwrite", "devices", *asdict(Tracking()))


def parse_study(arguments: Sequence[str]) -> tuple[type[Study], ArgumentParser, Namespace]:
    """The first argument names a config, whose `study` names the class that the rest describe."""
    parser = ArgumentParser(prog="earmark study STUDY", exit_on_error=False)
    if not arguments or arguments[0].startswith("-"):
        names = ", ".join(shipped_names("study"))
        parser.description = f"STUDY is a YAML file or one of: {names}. Each has its own --help."
        parser.print_help()
        raise SystemExit(0 if {"-h", "--help"} & set(arguments) else 2)
    path = find_config(arguments[0], "study")
    kind = _study_class(path)
    parser.add_argument("--config", action="config", help="more settings")
    parser.add_argument("--study", type=str, help="the class, as the first config names it")
    parser.add_argument("--out", type=Path, required=True, help="the study's folder")
    parser.add_argument(
        "--overwrite",
        type=bool,
        nargs="?",
        const=True,
        default=False,
        help="replace a report that other settings made",
    )
    parser.add_argument(
        "--devices", type=PositiveInt | None, help="for each run; default: 1, or the launcher's"
    )
    Tracking.add_options(parser)
    parser.add_class_arguments(kind)
    try:
        return kind, parser, parser.parse_args([f"--config={path}", *arguments[1:]])
    except ArgumentError as error:
        raise EarmarkError(redact(f"{arguments[0]}: {error}")) from None


def run_study(arguments: Sequence[str]) -> tuple[Path | None, dict[str, Any]]:
    """The report's path and the results. Of several processes, only rank 0 gets the path."""
    kind, parser, config = parse_study(arguments)
    dumped = redact(json.loads(parser.dump(config, format="json")))
    settings = {key: value for key, value in dumped.items() if key not in _HOW_IT_RUNS}
    defaults = parser.get_defaults()
    unset = [key for key in settings if defaults.get(key) is None]
    built = vars(parser.instantiate(config))
    study = kind(**{k: v for k, v in built.items() if k not in ("config", "study", *_HOW_IT_RUNS)})
    out, results = local_path(config.out), {}
    with _processes(config.devices) as (ranks, layout):
        if ranks.rank:
            serve(ranks)
        else:
            results = _conduct(study, config, settings, unset, ranks, layout)
            ranks.gather(None)
        return None if ranks.rank else out / "report.html", ranks.gather(results)[0]


@contextmanager
def _processes(devices: int | None) -> Iterator[tuple[Ranks, dict[str, Any]]]:
    """The study's processes, and the options that put a run on them."""
    if (devices or 1) == launched().count == 1:
        yield ALONE, {}
        return
    from earmark_training.ranks import build_trainer, meet

    trainer = build_trainer(devices=devices or "auto", logger=False)
    with meet(trainer) as ranks:
        yield ranks, {"trainer.devices": trainer.num_devices}


def _conduct(
    study: Study,
    config: Namespace,
    settings: dict[str, Any],
    unset: list[str],
    ranks: Ranks,
    layout: dict[str, Any],
) -> dict[str, Any]:
    out, tracking = config.out, Tracking.of(config)
    with work_folder(out, _MARKER):
        if not config.overwrite:
            _check_same(out, settings, unset)
        if not (id := (out / _MARKER).read_text()):
            write_text(out / _MARKER, id := uuid.uuid4().hex[:12])
        group = tracking.wandb_group or f"{file_name(out.resolve().name)}-{id}"
        tracking = replace(tracking, wandb_group=group)
        with tracking.run(out, id, "study", settings) as tracked:
            logged = asdict(tracking) if tracked else {}
            workspace = Workspace(out, ranks, layout | logged)
            findings = study.run(workspace)
            record = {"config": settings, "versions": versions(), "steps": workspace.records}
            text = to_json({**findings.results, "notices": list(findings.notices), **record})
            _write(out, findings, text)
            if tracked:
                from earmark_evaluation.report.tracked import log_sections

                log_sections(tracked, findings.sections, tracking.wandb_audio)
                tracked.summary["notices"] = list(findings.notices)
    return dict(json.loads(text))


def _check_same(out: Path, settings: dict[str, Any], unset: list[str]) -> None:
    """`unset` are the options that have no value by default."""
    path = out / "results.json"
    before = dict.fromkeys(unset) | read_json(path)["config"] if path.exists() else {}
    if changed := [key for key in before if before[key] != settings.get(key)]:
        raise EarmarkError(
            f"{out} holds results for another {', '.join(changed)}; choose another --out, or "
            "pass --overwrite to replace its report and reuse its steps"
        )


def _write(out: Path, findings: Findings, results: str) -> None:
    """If the disk cannot hold all three files, none appears."""
    with (
        atomic(out / "results.json") as record,
        atomic(out / "tables.tex") as tables,
        atomic(out / "report.html") as page,
    ):
        write_page(page, findings.title, findings.sections, findings.notices)
        write_text(tables, to_latex(findings.sections))
        write_text(record, results)


def _study_class(path: Path) -> type[Study]:
    try:
        name = yaml.safe_load(path.read_bytes())["study"]
        # Without a colon, an import that fails in the module would pass for a missing attribute.
        found = pkgutil.resolve_name(name if ":" in name else ":".join(name.rsplit(".", 1)))
    except (yaml.YAMLError, KeyError, TypeError, ValueError, ImportError, AttributeError) as error:
        raise EarmarkError(f"{path} must name a class under `study`: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Study)):
        raise EarmarkError(f"{path}: `study` is not a subclass of earmark_studies.study.Study")
    return found
