"""The streaming paper's experiments, for any detector."""

from pathlib import Path
from typing import Any

import polars as pl

from earmark_audio.channels import Channel, offers
from earmark_core.errors import EarmarkError
from earmark_data.dataset import Dataset
from earmark_metrics.summary import summarise
from earmark_models.bundle import Bundle
from earmark_streaming import report
from earmark_streaming.analysis import THETAS, Analysis
from earmark_streaming.policy import stored_prefixes
from earmark_streaming.rules import Rule, check_share
from earmark_streaming.schedule import Schedule
from earmark_streaming.tracks import Tracks
from earmark_studies.overlap import check_held_out
from earmark_studies.study import Findings, Study
from earmark_studies.workspace import Workspace


class StreamingStudy(Study):
    """Calibrates on `dev` and reports on `test`.

    Args:
        channels: Those on which every prefix is scored.
        codecs: The rows of the EER table. A bare name stands for each bitrate that it offers.
        bundle: The detector.
        dev: The dataset that fits the calibrators.
        test: The dataset that is reported on.
        starter: Use the starter set, and a probe trained on it, for those three if not given.
        losses: The columns of the EER table.
        theta: The confidence of the headline rule.
        thetas: The confidences that are swept.
        persistence: How many prefixes in a row must be confident.
        prior: The share of spoofs that probabilities assume.
        step: Seconds between prefixes.
        onset: Start each clip where speech does, as live calls do; the paper does not.
    """

    def __init__(
        self,
        channels: list[str],
        codecs: list[str],
        bundle: Path | None = None,
        dev: str | Path | None = None,
        test: str | Path | None = None,
        starter: bool = False,
        losses: tuple[float, ...] = (0.0, 0.1, 0.2),
        theta: float = 0.9,
        thetas: tuple[float, ...] = THETAS,
        persistence: int = 2,
        prior: float = 0.5,
        step: float = 0.25,
        onset: bool = False,
    ) -> None:
        if not (starter or (bundle and dev and test)) or not channels:
            raise EarmarkError("this study needs --bundle, --dev, --test and at least one channel")
        check_share("prior", prior)
        self.bundle = Bundle(bundle) if bundle else None
        self.dev, self.test = (Dataset(path) if path else None for path in (dev, test))
        self.channels = list(dict.fromkeys(map(Channel, channels)))
        self.step, self.onset = step, onset
        self.analysis = Analysis(Rule(theta, persistence, earliest=0), thetas, prior)
        settings = [s for c in codecs for s in ([c] if ":" in c else [o.spec() for o in offers(c)])]
        self.grid = {
            "clean": {0.0: Channel("clean")},
            **{spec: {loss: _lossy(spec, loss) for loss in losses} for spec in settings},
        }

    def run(self, workspace: Workspace) -> Findings:
        bundle, dev, test = self.bundle, self.dev, self.test
        if bundle is None or dev is None or test is None:
            data = workspace.starter()
            bundle = bundle or workspace.fit(
                "probe", "probe/starter", data["train"], data["dev"], {}
            )
            dev, test = dev or data["dev"], test or data["eval"]
        dev.require_both_classes("calibration")
        notices = [
            *filter(None, [bundle.provenance.get("notice")]),
            *check_held_out(test, dev, bundle),
        ]
        schedule = Schedule.of(bundle.detector, self.step)

        def prefixes(dataset: Dataset, channel: Channel) -> pl.DataFrame:
            return stored_prefixes(workspace, bundle, dataset, schedule, channel, self.onset)

        def tracks(dataset: Dataset) -> dict[str, Tracks]:
            return {
                str(c): Tracks.of(prefixes(dataset, c), schedule.seconds) for c in self.channels
            }

        def full_scores(channel: Channel) -> pl.DataFrame:
            if channel in self.channels and bundle.detector.window and not self.onset:
                # The last prefix is all that a fixed window hears.
                return prefixes(test, channel).unique("id", keep="last", maintain_order=True)
            return workspace.scores("test", bundle, test, channel)

        results = self.analysis.run(tracks(dev), tracks(test))
        results["eer"] = {
            spec: {str(loss): _eer(full_scores(channel)) for loss, channel in row.items()}
            for spec, row in self.grid.items()
        }
        notices += report.notices(results)
        return Findings(report.TITLE, results, report.sections(results), notices)


def _lossy(spec: str, loss: float) -> Channel:
    return Channel(f"{spec}{',' if ':' in spec else ':'}loss={loss}" if loss else spec)


def _eer(table: pl.DataFrame) -> dict[str, Any]:
    summary = summarise(table.drop("frame_scores", strict=False), by=[])
    return {"rate": summary.eer, "interval": summary.intervals.get("eer")}
