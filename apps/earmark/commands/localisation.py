"""Commands that exchange frame scores and spans with other tools."""

from typing import Any

from earmark import api
from earmark.commands.common import Commands, add_command


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "export", export, "--overwrite")
    add = parser.add_argument
    add("scores", metavar="TABLE", help="a .parquet table with frame scores")
    add("--format", required=True, choices=("rttm", "audacity"))
    add("--out", required=True, metavar="PATH", help="an RTTM file, or a new folder for Audacity")
    add("--frame-threshold", type=float, metavar="SCORE", help="default: the table's locked one")
    add("--proposals", action="store_true", help="write the offset head's corrected spans")

    add = add_command(commands, "import-frames", import_frames, "--overwrite").add_argument
    add("frames", metavar="FILE_OR_FOLDER", help="a table, .npz, .npy, .pkl or folder of ID.npy")
    add("--data", required=True, metavar="DATASET", help="the clips that were scored")
    add("--higher-is", required=True, choices=("spoof", "bonafide"))
    add("--out", required=True, metavar="TABLE", help="a .parquet file")
    add("--step", type=float, default=0.02, metavar="SECONDS", help="between frames; default: 0.02")
    add("--first-centre", type=float, metavar="SECONDS", help="default: half a step")
    add("--column", help="the score's name, or its place from 1 among a frame's values")
    add("--dev-frames", metavar="FILE_OR_FOLDER", help="lock the threshold at these scores' EER")
    add("--dev-data", metavar="DATASET", help="the clips of --dev-frames")
    add("--frame-threshold", type=float, metavar="SCORE", help="or lock this, on the file's scale")


def export(**options: Any) -> None:
    """Write predicted spoof spans as RTTM or Audacity labels."""
    spans = api.export(**options)
    print(f"{options['out']}: {len(spans)} spans in {spans['id'].n_unique()} clips")


def import_frames(**options: Any) -> None:
    """Turn another system's frame scores into a score table."""
    table = api.import_frames(**options)
    print(f"{options['out']}: {table['score'].count()} of {len(table)} clips scored")
