"""An analysis as tables and plots."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from earmark_evaluation.report.blocks import Block, Section, Table, number, percent

Results = Mapping[str, Any]

TITLE = "Streaming decisions"
_OUTCOMES = ("Coverage", "Error, decided", "Error, forced", "Error, all", "Latency (s)")


def headline(results: Results) -> Table:
    rule = results["rule"]
    rows = [
        (channel, name, *_outcomes(figures))
        for channel, row in _at_theta(results)
        if row["earliest"] == rule["earliest"]
        for name, figures in (("all", row), ("bona fide", row["bonafide"]), ("spoof", row["spoof"]))
    ]
    caption = (
        f"θ = {rule['theta']} for {rule['persistence']} prefixes in a row, from "
        f"{rule['earliest']} s, with a spoof prior of {results['prior']}. Latency is a mean, and "
        "includes forced decisions."
    )
    return Table(caption, ("Channel", "Calls", *_OUTCOMES), rows, text_columns=2)


def gains(results: Results) -> Table:
    rows = [
        (
            channel,
            _prefixes(row),
            *(
                percent(row[key])
                for key in ("coverage", "full_error", "matched_error", "decided_error")
            ),
            *(_points(row["gain"][key]) for key in ("abstention", "temporal")),
            number(row["gain"]["temporal_share"], form="{:.0%}"),
        )
        for channel, row in _at_theta(results)
    ]
    errors = ("Full utterance", "Full, matched coverage", "Streaming")
    header = (
        "Channel",
        "Prefixes",
        "Coverage",
        *errors,
        "Abstention",
        "Temporal",
        "Temporal share",
    )
    caption = (
        "Error of three deciders, and the gain in points from the first to the second (abstention) "
        "and from the second to the third (temporal selection)."
    )
    return Table(caption, header, rows, text_columns=2)


def transfer(results: Results) -> Table:
    rows = [
        (
            source,
            *(f"{percent(r['decided_error'])} at {r['coverage']:.0%}" for r in targets.values()),
        )
        for source, targets in results["transfer"].items()
    ]
    caption = "Error on decided calls, at the coverage reached, on the channel of each column."
    return Table(caption, ("Calibrated on", *results["channels"]), rows)


def sections(results: Results) -> list[Section]:
    sweeps = [
        Table(
            channel,
            ("Prefixes", "θ", *_OUTCOMES, "Full, matched coverage"),
            [
                (_prefixes(r), r["theta"], *_outcomes(r), percent(r["matched_error"]))
                for r in own["sweep"]
            ],
        )
        for channel, own in results["channels"].items()
    ]
    return [
        Section("Full-utterance EER", [_eers(results["eer"])] if "eer" in results else []),
        Section(TITLE, [headline(results), *_plots(results)]),
        Section("Where the gain comes from", [gains(results)]),
        Section("Calibration transfer", [transfer(results)]),
        Section("Sweep of θ", sweeps),
    ]


def notices(results: Results) -> list[str]:
    return [
        f"Left out on {channel}: {own['unjudged']} short, silent or unreadable clips."
        for channel, own in results["channels"].items()
        if own["unjudged"]
    ]


def _eers(eers: Results) -> Table:
    losses = sorted({loss for row in eers.values() for loss in row}, key=float)
    rows = [
        (spec, *(percent(**row[loss]) if loss in row else "" for loss in losses))
        for spec, row in eers.items()
    ]
    header = ("Channel", *(f"{float(loss):.0%} loss" for loss in losses))
    return Table("EER with 95% bootstrap intervals.", header, rows)


def _plots(results: Results) -> Iterator[Block]:
    from earmark_evaluation.report.plots import lines  # slow to import, and only pages need it

    def series(key: str, x: str, y: str, x_scale: int = 1) -> dict[str, Any]:
        found = {}
        for channel, own in results["channels"].items():
            earliest = results["rule"]["earliest"]
            rows = [(r[x], r[y]) for r in own[key] if r.get("earliest", earliest) == earliest]
            found[channel] = tuple((np.array(rows, dtype=float) * (x_scale, 100)).T)
        return found

    error = "Error on decided calls (%)"
    caption = "EER of the audio heard so far."
    yield lines(caption, series("eer_by_duration", "seconds", "eer"), "Prefix (s)", "EER (%)")
    caption = "Error against coverage, as θ varies."
    yield lines(caption, series("sweep", "coverage", "decided_error", 100), "Coverage (%)", error)
    caption = "Error against latency, as θ varies."
    yield lines(caption, series("sweep", "latency", "decided_error"), "Mean latency (s)", error)


def _at_theta(results: Results) -> Iterator[tuple[str, Results]]:
    for channel, own in results["channels"].items():
        yield from ((channel, r) for r in own["sweep"] if r["theta"] == results["rule"]["theta"])


def _outcomes(figures: Results) -> list[str]:
    rates = ("coverage", "decided_error", "forced_error", "overall_error")
    return [*(percent(figures[key]) for key in rates), number(figures["latency"], form="{:.2f}")]


def _prefixes(row: Results) -> str:
    return f"from {row['earliest']}\N{NO-BREAK SPACE}s" if row["earliest"] else "all"


def _points(gain: float | None) -> str:
    return number(gain and 100 * gain, form="{:+.2f}")
