"""The report of `earmark eval`."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from earmark_audio.channels import Channel
from earmark_audio.channels.catalogue import CODECS
from earmark_audio.decode import read_audio, resample
from earmark_core.clip import Clip, ClipInfo
from earmark_core.errors import EarmarkError
from earmark_core.grid import FrameGrid
from earmark_core.labels import Label, Status
from earmark_core.spans import Span, parse_spans
from earmark_data.dataset import Dataset, is_dataset
from earmark_evaluation.report import plots
from earmark_evaluation.report.blocks import Block, ClipCard, Section
from earmark_evaluation.report.clips import SAMPLE_RATE, clip_card
from earmark_evaluation.report.page import write_page
from earmark_evaluation.report.summary_tables import breakdowns, headline
from earmark_metrics.eer import Trials
from earmark_metrics.frames import PooledFrames
from earmark_metrics.summary import Summary

_TYPICAL_SPOOFS, _HARDEST = 6, 2
_IN_PROCESS = CODECS.keys() - {"evs"}
_IS_SPOOF = pl.col("label") == Label.SPOOF


def write_evaluation(
    path: Path, title: str, table: pl.DataFrame, summary: Summary, notices: Sequence[str] = ()
) -> None:
    scored = table.filter(status=Status.OK.value)
    sections = [
        Section("Figures", [headline(summary), *_plots(scored, summary)]),
        Section("Breakdown", breakdowns(summary)),
        Section("Clips", _clips(scored) if "source" in scored.columns else []),
    ]
    write_page(path, title, sections, [*notices, *summary.notes])


def _plots(scored: pl.DataFrame, summary: Summary) -> list[Block]:
    if summary.eer is None:
        return []
    trials = Trials(scored.filter(~_IS_SPOOF)["score"], scored.filter(_IS_SPOOF)["score"])
    curves = {"Clips": trials}
    frames = PooledFrames.from_table(scored)
    if frames and summary.frame_resolution:
        frame_trials = frames.coarsened(summary.frame_resolution).trials()
        assert frame_trials is not None
        curves[f"{1000 * summary.frame_resolution:g} ms frames"] = frame_trials
    threshold = scored["threshold"][0] if "threshold" in scored.columns else None
    return [plots.det_curves(curves), plots.score_distributions(trials, threshold)]


def _clips(scored: pl.DataFrame) -> list[Block]:
    """The median clip of each attack and of genuine speech, then the hardest of each class."""
    ranked = scored.sort("score", "id")
    genuine, spoofs = ranked.filter(~_IS_SPOOF), ranked.filter(_IS_SPOOF)
    attacks = spoofs.partition_by("attack") if "attack" in scored.columns else [spoofs]
    typical = [*sorted(attacks, key=len, reverse=True)[:_TYPICAL_SPOOFS], genuine]
    chosen = [
        *(("Median of its kind", group.slice(len(group) // 2, 1)) for group in typical),
        ("Among the hardest", spoofs.head(_HARDEST)),
        ("Among the hardest", genuine.tail(_HARDEST)),
    ]
    rows = {row["id"]: (why, row) for why, group in chosen for row in group.to_dicts()}
    open_dataset, blocks = cache(Dataset), list[Block]()
    for why, row in rows.values():
        source = Path(row["source"])
        try:
            if is_dataset(source):
                dataset = open_dataset(source)
                position = dataset.index["id"].index_of(row["id"])
                if position is None:
                    raise EarmarkError(f"{source} no longer holds it")
                clip = dataset.clip(position)
            else:
                clip = Clip(ClipInfo(row["id"]), *read_audio(source))
            blocks.append(_card(why, row, clip))
        except EarmarkError:
            blocks.insert(0, f"The audio of {row['id']} is no longer where it was scored.")
    return blocks


def _card(why: str, row: dict[str, Any], clip: Clip) -> ClipCard:
    facts = [why, row["label"], row.get("attack"), f"score {row['score']:.2f}"]
    if row.get("verdict"):
        facts.append(f"verdict {row['verdict']}")
    if channel := row.get("channel"):
        # Only built-in codecs are run again, since a table must not name code to run.
        is_built_in = all(link.partition(":")[0] in _IN_PROCESS for link in channel.split("+"))
        clip = Channel(channel).apply(clip) if is_built_in else clip
        facts.append(f"{'through' if is_built_in else 'heard here without'} {channel}")
    tracks: dict[str, Sequence[Span]] = {}
    frames, threshold = row.get("frame_scores"), row.get("frame_threshold")
    timeline = None if frames is None else np.array(frames, np.float32)
    if timeline is not None and threshold is not None:
        cells = FrameGrid.cells(row["frame_step"])
        tracks["predicted"] = cells.spans(timeline >= threshold, clip.duration)
    if row.get("spans") or row["label"] == Label.BONAFIDE:
        tracks["true"] = parse_spans(row.get("spans") or "")
    audio = resample(clip.audio, clip.sample_rate, SAMPLE_RATE)
    text = " · ".join(filter(None, facts))
    return clip_card(row["id"], text, [audio], clip.duration, tracks, timeline, threshold)
