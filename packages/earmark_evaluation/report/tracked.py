"""A report's tables, plots and clips, in a wandb run."""

import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
import wandb

from earmark_core.labels import Label, Status
from earmark_core.urls import redact
from earmark_data.dataset import Dataset
from earmark_evaluation.report import plots
from earmark_evaluation.report.blocks import Block, ClipCard, Figure, Section, Table
from earmark_evaluation.report.clips import SAMPLE_RATE, clip_card
from earmark_evaluation.report.summary_tables import breakdowns, headline
from earmark_metrics.eer import Trials
from earmark_metrics.summary import summarise


def dev_sections(table: pl.DataFrame, dev: Dataset) -> list[Section]:
    """From the scores of `dev`. The clips are the median and the hardest one of each class."""
    summary = summarise(table)
    ranked = table.filter(status=Status.OK.value).sort("score", "id")
    genuine, spoofs = (ranked.filter(label=own.value) for own in (Label.BONAFIDE, Label.SPOOF))
    cards: list[Block] = []
    for own in (genuine.reverse(), spoofs):
        for why, place in (("hardest", 0), ("median", len(own) // 2)):
            row = own.row(place, named=True)
            position = dev.index["id"].index_of(row["id"])
            assert position is not None
            clip = dev.clip(position, SAMPLE_RATE)
            facts = f"{why} {row['label']}, score {row['score']:.2f}"
            cards.append(clip_card(row["id"], facts, [clip.audio], clip.duration, {}))
    trials = Trials(genuine["score"], spoofs["score"])
    return [
        Section("Dev figures", [headline(summary), *breakdowns(summary)]),
        Section("Dev DET", [plots.det_curves({"Clips": trials})]),
        Section("Dev scores", [plots.score_distributions(trials, ranked["threshold"][0])]),
        Section("Dev clips", cards),
    ]


def log_sections(run: Any, sections: Sequence[Section], audio: bool) -> None:
    """Each section is one of wandb's, with a panel for each block other than text."""
    panels: dict[str, Any] = {}
    with TemporaryDirectory() as scratch:
        for section in sections:
            for block in section.blocks:
                panel: Any
                if isinstance(block, Table):
                    name, panel = block.caption or "table", _table(block)
                elif isinstance(block, Figure):
                    name, panel = block.caption, wandb.Html(block.svg.decode(), inject=False)
                elif isinstance(block, ClipCard) and audio:
                    (path := Path(scratch, f"{len(panels)}.mp3")).write_bytes(block.mp3)
                    caption = f"{block.title}: {block.facts}"
                    name, panel = block.facts.partition(",")[0], wandb.Audio(path, caption=caption)
                else:
                    continue
                panels[f"{_key(section.title)}/{len(panels):02d}-{_key(name)}"] = panel
        run.log(panels)


def _table(table: Table) -> wandb.Table:
    above = [f"{name} " for name, width in table.groups for _ in range(width)]
    above += [""] * (len(table.header) - len(above))
    header = [f"{group}{name}".strip() for group, name in zip(above, table.header, strict=True)]
    # wandb tells columns apart by name.
    columns = [name + " " * header[:place].count(name) for place, name in enumerate(header)]
    return wandb.Table(redact(columns), redact([[str(cell) for cell in row] for row in table.rows]))


def _key(text: str) -> str:
    """wandb makes file and artifact names of keys."""
    first_sentence = redact(text).partition(". ")[0]
    return re.sub(r"\W+", "-", first_sentence.lower(), flags=re.ASCII)[:40].strip("-") or "results"
