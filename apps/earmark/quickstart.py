"""The main job from end to end, on the starter set."""

import shlex
import shutil
import sys
from pathlib import Path

from earmark import api
from earmark.commands.common import print_table

FOLDER = "earmark-quickstart"


def run(out: api.PathLike = FOLDER, options: dict[str, object] | None = None) -> None:
    """Steps that an earlier run finished in `out` are kept. `options` are those of `fit`."""
    from earmark_data.starter_set import prepare_starter
    from earmark_evaluation.report.summary_tables import headline
    from earmark_metrics.score_table import read_scores

    out = Path(out)
    data = prepare_starter(out / "data")
    bundle = api.fit("probe/starter", data["train"], data["dev"], out / "run", options)
    assert bundle is not None
    scores, report = out / "scores.parquet", out / "report.html"
    table = read_scores(scores) if scores.exists() else api.score(bundle, data["eval"], scores)
    notices = [bundle.provenance["notice"]]
    summary = api.evaluate(table, report=None if report.exists() else report, notices=notices)
    print_table(headline(summary))
    on_path = shutil.which("earmark") == sys.argv[0] or Path(sys.argv[0]).name != "earmark"
    command = ["earmark" if on_path else sys.argv[0], "detect", str(bundle.path), "YOUR_FILE.wav"]
    print(*notices, f"Report: {report}", f"Try your own file: {shlex.join(command)}", sep="\n")
