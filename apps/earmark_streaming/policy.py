"""All that turns a call into a decision, fitted on development data and kept in the bundle."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import polars as pl

from earmark_audio.channels import Channel
from earmark_core.errors import EarmarkError
from earmark_data.dataset import Dataset
from earmark_data.feature_cache import cache_root
from earmark_evaluation.calibrating import refuse_training_clips
from earmark_evaluation.inputs import Inputs
from earmark_metrics.calibration import Platt
from earmark_models.bundle import Bundle
from earmark_models.provenance import DataSeen, versions
from earmark_streaming import promise as promising
from earmark_streaming.promise import Promise
from earmark_streaming.rules import Calibrators, Rule, check_share
from earmark_streaming.schedule import Schedule
from earmark_streaming.scoring import prefix_table
from earmark_streaming.tracks import Tracks
from earmark_studies.workspace import Workspace

HARSH_CHANNELS = ("speex-wb:quality=4,loss=0.2", "opus:bitrate=8k,loss=0.1", "g711-ulaw")
RULE_KIND = "stream rule"  # among a bundle's records


@dataclass(frozen=True)
class Policy:
    schedule: Schedule
    calibrators: Calibrators
    rule: Rule
    onset: bool = True  # whether the clock waits for speech
    channels: tuple[str, ...] = ()
    promise: Promise | None = None


def load_policy(bundle: Bundle, name: str | None = None) -> Policy:
    """The named policy, or the newest."""
    record = bundle.records(RULE_KIND).read(name)
    if record is None:
        command = shlex.join(["earmark", "stream", "calibrate", str(bundle.path), "DEV_DATASET"])
        raise EarmarkError(f"{bundle.path} has no stopping rule. Run: {command}")
    if record["weights"] != bundle.manifest["weights"]:
        raise EarmarkError(f"{bundle.path}: the stopping rule was fitted to other weights")
    schedule, calibrators, promise = (record[key] for key in ("schedule", "calibrators", "promise"))
    return Policy(
        Schedule(schedule["sample_rate"], tuple(schedule["ends"])),
        Calibrators(tuple(Platt(**platt) for platt in calibrators["platts"]), calibrators["prior"]),
        Rule(**record["rule"]),
        record["onset"],
        tuple(record["channels"]),
        promise and Promise(**promise),
    )


def calibrate_stream(
    bundle: Bundle,
    dataset: Dataset,
    channels: Sequence[str] = HARSH_CHANNELS,
    rule: Rule | None = None,
    prior: float = 0.5,
    target_error: float | None = None,
    confidence: float = 0.95,
    onset: bool = True,
    schedule: Schedule | None = None,
    name: str | None = None,
) -> tuple[str, Policy]:
    """Add a policy to the bundle. With `target_error`, the rule's theta is searched for."""
    for label, share in (("prior", prior), ("confidence", confidence), ("target", target_error)):
        check_share(label, 0.5 if share is None else share)
    bundle.records(RULE_KIND).check_name(name)
    dataset.require_both_classes("calibration")
    refuse_training_clips(bundle, dataset)
    rule, schedule = rule or Rule(), schedule or Schedule.of(bundle.detector)
    steps = schedule.seconds
    if sum(step >= rule.earliest for step in steps) < rule.persistence:
        raise EarmarkError(f"{rule} could never decide within {steps[-1]:.2f} s")
    cache = Workspace(cache_root())  # so that another target or prior costs no scoring
    tracks = {
        str(channel): Tracks.of(
            stored_prefixes(cache, bundle, dataset, schedule, channel, onset), steps
        )
        for channel in dict.fromkeys(map(Channel, channels))
    }
    promise = None
    if target_error is None:
        calibrators = Calibrators.fit(list(tracks.values()), prior)
    else:
        # Copies of a recording are no further evidence.
        distinct = dataset.index.filter(pl.col("digest").is_first_distinct())["id"]
        fitting, held_out = promising.split_clips(
            [t[pl.Series(t.ids).is_in(distinct.implode()).to_numpy()] for t in tracks.values()]
        )
        calibrators = Calibrators.fit(fitting, prior)
        rules = [replace(rule, theta=theta) for theta in promising.THETAS]
        rule, promise = promising.fastest_safe_rule(
            rules, calibrators, dict(zip(tracks, held_out, strict=True)), target_error, confidence
        )
    policy = Policy(schedule, calibrators, rule, onset, tuple(tracks), promise)
    seen = asdict(DataSeen.of(dataset, RULE_KIND))
    record = {**asdict(policy), "weights": bundle.manifest["weights"], "data": seen}
    return bundle.records(RULE_KIND).add(record, name), policy


def stored_prefixes(
    workspace: Workspace,
    bundle: Bundle,
    dataset: Dataset,
    schedule: Schedule,
    channel: Channel,
    onset: bool,
) -> pl.DataFrame:
    inputs = {"bundle": bundle, "dataset": dataset, "ends": schedule.ends, "channel": channel}
    return workspace.table(
        f"prefixes/{dataset.path.resolve().name}",
        {**inputs, "onset": onset, "earmark": versions()["earmark"]},
        lambda: prefix_table(bundle.detector, Inputs(dataset), schedule, channel, onset),
    )
