"""The commands of `earmark stream` as functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from earmark.api import PathLike, open_bundle, open_dataset
from earmark_core.errors import BadFilesError, EarmarkError
from earmark_core.files import check_new_file
from earmark_core.urls import local_path

if TYPE_CHECKING:
    import polars as pl

    from earmark_data.dataset import Dataset
    from earmark_evaluation.inputs import Sources
    from earmark_models.bundle import Bundle
    from earmark_streaming.legs import Leg
    from earmark_streaming.policy import Policy
    from earmark_streaming.recordings import FalseAlarms
    from earmark_streaming.session import Decision, Session

    PrefixTable = PathLike | pl.DataFrame


def scores(
    bundle: PathLike | Bundle,
    inputs: Sources,
    out: PathLike | None = None,
    channel: str | None = None,
    onset: bool = False,
    step: float = 0.25,
    limit: float | None = None,
    skip_bad: bool = False,
    overwrite: bool = False,
    device: str | None = None,
) -> pl.DataFrame:
    """A row for each prefix of each clip."""
    from earmark_audio.channels import Channel
    from earmark_evaluation.inputs import Inputs
    from earmark_evaluation.outputs import ScoreFiles, report_bad_files
    from earmark_streaming.schedule import Schedule
    from earmark_streaming.scoring import prefix_table

    files = ScoreFiles(None if out is None else Path(out), None, overwrite)
    through, clips = Channel(channel) if channel else None, Inputs(inputs)
    detector = open_bundle(bundle, device).detector
    table = prefix_table(detector, clips, Schedule.of(detector, step, limit), through, onset)
    files.write(table)
    report_bad_files(
        table.unique("id", keep="last", maintain_order=True), clips, skip_bad, files.paths
    )
    return table


def evaluate(
    dev: PrefixTable | Sequence[PrefixTable],
    test: PrefixTable | Sequence[PrefixTable],
    theta: float = 0.9,
    persistence: int = 2,
    earliest: float = 0.0,
    prior: float = 0.5,
    report: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """The paper's analysis of stored prefix tables, one for each channel on each side."""
    import polars as pl

    from earmark_evaluation.report.page import write_page
    from earmark_streaming.analysis import Analysis
    from earmark_streaming.report import TITLE, notices, sections
    from earmark_streaming.rules import Rule
    from earmark_streaming.tracks import by_channel, read_prefix_table

    def read(side: PrefixTable | Sequence[PrefixTable]) -> list[pl.DataFrame]:
        tables = [side] if isinstance(side, PathLike | pl.DataFrame) else side
        return [t if isinstance(t, pl.DataFrame) else read_prefix_table(Path(t)) for t in tables]

    if report:
        check_new_file(Path(report), overwrite)
    analysis = Analysis(Rule(theta, persistence, earliest), prior=prior)
    results = analysis.run(*by_channel(read(dev), read(test)))
    if report:
        write_page(Path(report), TITLE, sections(results), notices(results))
    return results


def calibrate(
    bundle: PathLike | Bundle,
    dataset: PathLike | Dataset,
    channels: Sequence[str] | None = None,
    target_error: float | None = None,
    confidence: float = 0.95,
    theta: float | None = None,
    persistence: int = 2,
    earliest: float = 1.5,
    prior: float = 0.5,
    onset: bool = True,
    step: float = 0.25,
    limit: float | None = None,
    name: str | None = None,
    device: str | None = None,
) -> tuple[str, Policy]:
    """Store a stopping rule: at `theta`, or the fastest that provably meets `target_error`."""
    from earmark_evaluation.inputs import as_list
    from earmark_streaming.policy import HARSH_CHANNELS, calibrate_stream
    from earmark_streaming.rules import Rule
    from earmark_streaming.schedule import Schedule

    if theta is not None and target_error is not None:
        raise EarmarkError("--target-error finds theta; give one or the other")
    opened = open_bundle(bundle, device)
    rule = Rule(Rule.theta if theta is None else theta, persistence, earliest)
    schedule = Schedule.of(opened.detector, step, limit)
    return calibrate_stream(
        opened,
        open_dataset(dataset),
        as_list(channels or HARSH_CHANNELS),
        rule,
        prior,
        target_error,
        confidence,
        onset,
        schedule,
        name,
    )


def session(
    bundle: PathLike | Bundle, sample_rate: int, monitor: bool = False, rule: str | None = None
) -> Session:
    """A live call. Pass an open `Bundle` to share its model between calls."""
    from earmark_streaming.policy import load_policy
    from earmark_streaming.session import Session

    opened = open_bundle(bundle)
    return Session(opened.detector, load_policy(opened, rule), sample_rate, monitor)


def decide(
    bundle: PathLike | Bundle,
    files: PathLike | Sequence[PathLike],
    leg: Leg = None,
    monitor: bool = False,
    rule: str | None = None,
    skip_bad: bool = False,
    device: str | None = None,
) -> Iterator[tuple[Path, Decision]]:
    """Yield the decisions on each recorded call. Unreadable files raise `BadFilesError` last."""
    from earmark_evaluation.inputs import as_list, media_files
    from earmark_streaming.policy import load_policy
    from earmark_streaming.recordings import decide_file

    opened, problems = open_bundle(bundle, device), list[str]()
    policy = load_policy(opened, rule)
    for path in media_files([local_path(file) for file in as_list(files)]):
        for decision in decide_file(opened.detector, policy, path, leg, monitor, problems.append):
            yield path, decision
    if problems and not skip_bad:
        raise BadFilesError(problems, "Pass --skip-bad to accept this.")


def alarms(
    bundle: PathLike | Bundle,
    dataset: PathLike | Dataset,
    channel: str | None = None,
    rule: str | None = None,
    device: str | None = None,
) -> FalseAlarms:
    """False alarms per hour when a dataset's genuine speech is monitored."""
    from earmark_audio.channels import Channel
    from earmark_streaming.policy import load_policy
    from earmark_streaming.recordings import false_alarms

    opened, through = open_bundle(bundle, device), Channel(channel) if channel else None
    return false_alarms(opened.detector, load_policy(opened, rule), open_dataset(dataset), through)


def serve(
    bundle: PathLike | Bundle,
    host: str = "127.0.0.1",
    port: int = 8765,
    rule: str | None = None,
    device: str | None = None,
    **limits: Any,
) -> None:
    """Answer calls until interrupted. `limits` are those of `earmark_streaming.server.Limits`."""
    _require_websockets()
    from earmark_streaming.policy import load_policy
    from earmark_streaming.server import Limits, serve_forever

    opened = open_bundle(bundle, device)
    serve_forever(opened.detector, load_policy(opened, rule), host, port, Limits(**limits))


def replay(
    file: PathLike,
    on_decision: Callable[[dict[str, Any]], object],
    url: str = "ws://127.0.0.1:8765",
    encoding: str = "pcm16",
    leg: Leg = None,
    monitor: bool = False,
    speed: float = 1.0,
) -> None:
    """Send a file to a server as a live call."""
    _require_websockets()
    from earmark_streaming.client import replay_file

    replay_file(url, Path(file), on_decision, encoding, leg, monitor, speed)


def _require_websockets() -> None:
    if find_spec("websockets") is None:
        raise EarmarkError("live calls need Earmark's `serve` extra: pip install websockets")
