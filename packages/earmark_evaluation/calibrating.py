"""Fitting a bundle's thresholds and probabilities on development data."""

import logging

import numpy as np
import polars as pl

from earmark_audio.channels import Channel
from earmark_audio.decode import resample
from earmark_core.errors import EarmarkError
from earmark_core.labels import Label, Status
from earmark_core.units import Waveform
from earmark_data.dataset import Dataset
from earmark_data.feature_cache import FeatureCache
from earmark_data.index import mostly_among
from earmark_evaluation.inputs import Inputs
from earmark_evaluation.scanning import scan, window_size
from earmark_evaluation.scoring import score_inputs
from earmark_metrics.calibration import Calibration, Platt
from earmark_metrics.eer import Trials
from earmark_metrics.frames import PooledFrames
from earmark_metrics.joining import fit_temperature
from earmark_models.bundle import Bundle
from earmark_models.detector import Detector
from earmark_models.provenance import DataSeen

log = logging.getLogger(__name__)

FUSION = "fusion"  # the role of the data that a fusion's weights were fitted on
_FRAME_FALSE_ALARMS = 0.01  # of genuine frames, where no spoofed frame is known
_GENUINE = pl.col("label") == Label.BONAFIDE


def calibrate_bundle(
    bundle: Bundle,
    dataset: Dataset,
    name: str | None = None,
    prior: float = 0.5,
    max_false_alarms: float | None = None,
    channel: Channel | None = None,
    features: FeatureCache | None = None,
) -> tuple[str, Calibration]:
    """Add a calibration to the bundle, and return it with its name.

    The verdict is spoof from a probability of one half under `prior`, or from the lowest score
    that flags at most the share `max_false_alarms` of this data's genuine clips.
    """
    check_shares(prior, max_false_alarms)
    bundle.records("calibration").check_name(name)
    dataset.require_both_classes("calibration")
    refuse_training_clips(bundle, dataset)
    table = score_inputs(bundle, Inputs(dataset), channel, features=features)
    calibration = fit_calibration(
        bundle.detector,
        bundle.manifest["weights"],
        dataset,
        table,
        prior,
        max_false_alarms,
        channel,
    )
    seen = DataSeen.of(dataset, "calibration")
    return bundle.add_calibration(calibration, seen, name), calibration


def check_shares(prior: float, max_false_alarms: float | None) -> None:
    for option, share in (("prior", prior), ("max-false-alarms", max_false_alarms)):
        if share is not None and not 0 < share < 1:
            raise EarmarkError(f"--{option} is a fraction between 0 and 1, not {share}")


def fit_calibration(
    detector: Detector,
    weights: str,
    dataset: Dataset,
    table: pl.DataFrame,
    prior: float,
    max_false_alarms: float | None,
    channel: Channel | None,
) -> Calibration:
    """From a score table of the dataset, in its order. `weights` is their digest."""
    _check_judged(table.head(len(dataset)), dataset)
    table = table.with_row_index("position").filter(status=Status.OK.value)
    trials = Trials(table.filter(_GENUINE)["score"], table.filter(~_GENUINE)["score"])
    if trials.auc() <= 0.5:
        log.warning(
            "the detector is no better than chance on %s; its verdicts mean little", dataset.path
        )
    platt = Platt.fit(trials)
    threshold = platt.even_odds_score(prior)
    if max_false_alarms is not None:
        threshold = trials.threshold_at(max_false_alarms)
    windows = _genuine_windows(detector, dataset, table.filter(_GENUINE), channel)
    return Calibration(
        platt=platt,
        prior=prior,
        threshold=threshold,
        eer_threshold=trials.eer().threshold,
        frame_threshold=_frame_threshold(table),
        join_temperature=fit_temperature(windows, threshold),
        weights=weights,
        dataset=DataSeen.of(dataset, "calibration").name,
        channel=str(channel) if channel else None,
    )


def refuse_training_clips(bundle: Bundle, dataset: Dataset) -> None:
    """A model is too sure of what it was trained on, and a calibration would inherit that."""

    def served_for(role: str) -> bool:
        used = [clip for data in bundle.data_seen() if data.role == role for clip in data.clips]
        return mostly_among(dataset.index, used)

    if served_for("train"):
        raise EarmarkError(f"{bundle.path} was trained on {dataset.path}; calibrate on other clips")
    if served_for(FUSION):
        log.warning(
            "the fusion weights of %s were fitted on %s, so what is fitted on it now will be a "
            "little too sure; other clips are better",
            bundle.path,
            dataset.path,
        )


def _check_judged(table: pl.DataFrame, dataset: Dataset) -> None:
    for label in Label:
        statuses = table.filter(label=label.value)["status"]
        unjudged = statuses.filter(statuses != Status.OK.value)
        cause = " or ".join(unjudged.unique().sort()).replace("_", " ")
        if len(unjudged) == len(statuses):
            raise EarmarkError(
                f"{dataset.path}: calibration needs {label} scores, and every {label} clip is "
                f"{cause} for this detector"
            )
        if len(unjudged):
            log.warning(
                "%s: calibrating without %d of %d %s clips, which are %s",
                *(dataset.path, len(unjudged), len(statuses), label, cause),
            )


def _frame_threshold(table: pl.DataFrame) -> float | None:
    frames = PooledFrames.from_table(table)
    if frames is None:
        return None
    if trials := frames.trials():
        return trials.eer().threshold
    return float(np.quantile(frames.scores, 1 - _FRAME_FALSE_ALARMS))


def _genuine_windows(
    detector: Detector, dataset: Dataset, genuine: pl.DataFrame, channel: Channel | None
) -> list[float]:
    """The scores that `detect` would see. A clip that fits one window is scored already."""

    def blocks(position: int) -> list[Waveform]:
        clip = dataset.clip(position)
        clip = channel.apply(clip) if channel else clip
        return [resample(clip.audio, clip.sample_rate, detector.sample_rate)]

    is_long = pl.col("duration") > window_size(detector) / detector.sample_rate
    scans = scan(detector, map(blocks, genuine.filter(is_long)["position"]))
    found = [j.score for one in scans for _, j in one.windows if j.score is not None]
    return genuine.filter(~is_long)["score"].to_list() + found
