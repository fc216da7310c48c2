"""Why a file got its verdict: its similarity matrix, and what each feature contributed."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit

from earmark_audio.decode import UnreadableAudioError, read_audio
from earmark_coherence.bundling import detector_of
from earmark_coherence.detectors import CoherenceDetector, Ensemble, PercentileRule, mean_similarity
from earmark_coherence.statistics import FEATURES, Floats, clip_features, thinned, unit_vectors
from earmark_core.labels import Label, Status
from earmark_evaluation.judging import status_of
from earmark_evaluation.report.blocks import Block, Figure, Section, Table, number
from earmark_evaluation.report.plots import BONAFIDE_COLOUR, SPOOF_COLOUR, plot
from earmark_models.bundle import Bundle

_SHOWN_WINDOWS, _SHOWN_FEATURES = 300, 12


@dataclass(frozen=True)
class Explanation:
    """`base` and the `contributions` add up to the ensemble's weighted probability."""

    file: str
    status: Status
    error: str | None = None
    score: float | None = None
    verdict: Label | None = None
    summary: str = ""
    times: list[float] = field(default_factory=list)  # the centres of the matrix's windows
    similarities: list[list[float]] = field(default_factory=list)
    features: dict[str, float | None] = field(default_factory=dict)
    base: float | None = None
    contributions: dict[str, float] = field(default_factory=dict)
    experts: dict[str, dict[str, Any]] = field(default_factory=dict)  # TreeSHAP, in log-odds

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def describe(self) -> str:
        if self.score is None:
            return f"no verdict: {self.error or self.status.replace('_', ' ')}"
        return f"{self.verdict or 'no verdict'}, score {self.score:.2f}; {self.summary}"


def explain_files(
    bundle: Bundle, files: Sequence[Path], calibration: str | None = None
) -> Iterator[Explanation]:
    detector, fitted = detector_of(bundle, CoherenceDetector), bundle.calibration(calibration)
    for path in files:
        try:
            audio, _ = read_audio(path, detector.sample_rate)
        except UnreadableAudioError as error:
            yield Explanation(str(path), Status.UNREADABLE, error.cause)
            continue
        if (status := status_of(detector, audio)) != Status.OK:
            yield Explanation(str(path), status)
            continue
        (windows,) = detector.embedder.extract([audio])
        features = clip_features([windows])
        score = float(detector.judge(features)[0][0])
        shown = unit_vectors(thinned(windows, _SHOWN_WINDOWS))
        times = thinned(detector.embedder.frame_grid.centres(len(windows)), _SHOWN_WINDOWS)
        values = [None if np.isnan(value) else value for value in features[0].tolist()]
        yield Explanation(
            str(path),
            status,
            score=score,
            verdict=fitted.verdict(score) if fitted else None,
            times=times.tolist(),
            similarities=(shown @ shown.T).round(5).tolist(),
            features=dict(zip(FEATURES, values, strict=True)),
            **_reasons(detector, features),
        )


def _reasons(detector: CoherenceDetector, features: Floats) -> dict[str, Any]:
    if isinstance(detector, Ensemble):
        return _shares(detector, features)
    assert isinstance(detector, PercentileRule)
    mean, reference = mean_similarity(features)[0], detector.reference.cpu().numpy()
    summary = f"mean similarity {mean:.4f} against a cut of {float(detector.cut):.4f}"
    if len(reference):
        summary += f", above {np.mean(reference < mean):.0%} of the reference batch"
    return {"summary": summary}


def _shares(ensemble: Ensemble, features: Floats) -> dict[str, Any]:
    """Each expert's TreeSHAP values, scaled from log-odds to its part of the probability."""
    base, totals, experts = 0.0, dict[str, float](), {}
    for expert, weight in zip(ensemble.experts, ensemble.weights.tolist(), strict=True):
        *values, bias = expert.contributions(features)[0].tolist()
        start, end = float(expit(bias)), float(expit(bias + sum(values)))
        slope = (end - start) / sum(values) if abs(sum(values)) > 1e-9 else start * (1 - start)
        own = dict(zip(expert.features, values, strict=True))
        experts[expert.name] = {"weight": weight, "probability": end, "base": bias, "shap": own}
        base += weight * start
        for name, value in own.items():
            totals[name] = totals.get(name, 0.0) + weight * slope * value
    totals = dict(sorted(totals.items(), key=lambda item: -abs(item[1])))
    leading = ", ".join(f"{name} {value:+.3f}" for name, value in [*totals.items()][:3])
    summary = f"weighted probability {base + sum(totals.values()):.3f} from {base:.3f}: {leading}"
    return {"summary": summary, "base": base, "contributions": totals, "experts": experts}


def explanation_section(found: Explanation) -> Section:
    blocks: list[Block] = [found.describe()]
    if found.similarities:
        blocks.append(_matrix(found))
    if found.experts:
        rows = [
            (name, number(own["weight"], form="{:.2f}"), number(own["probability"], form="{:.3f}"))
            for name, own in found.experts.items()
        ]
        blocks += [_bars(found), Table("Experts", ("Expert", "Weight", "Spoof probability"), rows)]
    return Section(found.file, blocks)


def _matrix(found: Explanation) -> Figure:
    def draw(axes: Axes) -> None:
        values = np.array(found.similarities)
        np.fill_diagonal(values, np.nan)
        half = (found.times[1] - found.times[0]) / 2
        extent = (found.times[0] - half, found.times[-1] + half) * 2
        image = axes.imshow(values, origin="lower", extent=extent, interpolation="none")
        axes.grid(False)
        axes.figure.colorbar(image, label="Cosine similarity")

    label = "Centre of the window (s)"
    return plot("The similarity of each pair of windows.", draw, label, label)


def _bars(found: Explanation) -> Figure:
    def draw(axes: Axes) -> None:
        shown = [*found.contributions.items()][:_SHOWN_FEATURES][::-1]
        names = [f"{name} = {number(found.features[name], form='{:.3g}')}" for name, _ in shown]
        values = [value for _, value in shown]
        axes.barh(names, values, color=[SPOOF_COLOUR if v > 0 else BONAFIDE_COLOUR for v in values])
        axes.locator_params(axis="x", nbins=5)

    caption = "TreeSHAP contributions, summed over the experts. Those to the right say spoof."
    return plot(caption, draw, "Change in weighted probability", "")
