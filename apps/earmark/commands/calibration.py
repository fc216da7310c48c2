"""The command that calibrates one bundle, or fuses several."""

from typing import Any

from earmark import api
from earmark.commands.common import Commands, add_command, print_table
from earmark_core.errors import EarmarkError


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "calibrate", calibrate, "--channel", "--device")
    parser.add_argument(
        "bundles", nargs="+", metavar="BUNDLE", help="a model's folder; several are fused"
    )
    parser.add_argument("dataset", help="labelled clips that no model was trained on")
    parser.add_argument("--out", metavar="BUNDLE", help="where the fusion of several is written")
    parser.add_argument("--name", help="default: the next number")
    parser.add_argument(
        "--prior", type=float, default=0.5, help="the expected share of spoofs; default: 0.5"
    )
    parser.add_argument(
        "--max-false-alarms",
        type=float,
        metavar="SHARE",
        help="set the threshold by this share of genuine clips, not at a probability of 0.5",
    )


def calibrate(bundles: list[str], out: str | None, **options: Any) -> None:
    """Store thresholds and a calibrator, or fuse several bundles, on development data."""
    if (len(bundles) > 1) != bool(out):
        raise EarmarkError("--out names the fusion of several bundles; one is calibrated in place")
    if out is None:
        name, fitted = api.calibrate(bundles[0], **options)
    else:
        fused = api.fuse(bundles, out=out, **options)
        _print_members(fused.provenance["fusion"])
        name, calibration = fused.calibration_names()[-1], fused.calibration()
        assert calibration is not None
        fitted = calibration
    print(f"calibration {name}: spoof from a score of {fitted.threshold:.4f}, prior {fitted.prior}")


def _print_members(record: dict[str, Any]) -> None:
    from earmark_evaluation.report.blocks import Table, percent

    rows = [(m["name"], f"{m['weight']:.3f}", percent(m["dev_eer"])) for m in record["members"]]
    rows.append((f"fused, cross-validated over {record['folds']}", "", percent(record["dev_eer"])))
    print_table(Table("", ("Detector", "Weight", "Dev EER"), rows))
