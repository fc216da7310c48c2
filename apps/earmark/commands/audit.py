"""The audit command."""

from pathlib import Path
from typing import Any

from earmark import api
from earmark.commands.common import Commands, add_command

_SECTIONS = "shortcuts, benign, short-fakes, channels, time, vocoder, own"


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "audit", audit, "--overwrite", "--device")
    add = parser.add_argument
    add("bundles", nargs="+", metavar="BUNDLE", help="the others are compared with the first")
    add("--data", required=True, metavar="DS", help="labelled clips that no bundle was fitted on")
    add("--out", required=True, metavar="DIR", help="the same command resumes in it")
    add("--budget", type=float, metavar="MINUTES", help="audit a sample that fits in this time")
    add("--clips", type=int, metavar="N", help="audit a sample of this size; default: all")
    add(
        "--quick",
        action="store_const",
        const=True,
        help="only trimmed silence, the first 0.5 s, two channels and harsh calls",
    )
    add(
        "--sections",
        type=lambda text: [name.strip().lower() for name in text.split(",")],
        metavar="A,B",
        help=f"beside the baseline, only some of: {_SECTIONS}",
    )
    repeated = (
        ("--only", "only", "NAME", "run only this condition, or those matching as in 'fake-*'"),
        ("--channel", "channels", "SPEC", "a channel, in place of the default grid"),
        ("--harsh", "harsh", "SPEC", "a channel for streamed calls, in place of the defaults"),
        ("--vocoder", "vocoders", "BUNDLE", "a vocoder, in place of Griffin-Lim"),
    )
    for option, name, metavar, text in repeated:
        add(option, action="append", dest=name, metavar=metavar, help=f"{text}; may be repeated")
    add("--tolerance", type=float, metavar="SHARE", help="the least error to report; default: 0.05")
    add("--seed", type=int, help="of the sample, the edits and the draws; default: 0")
    add("--config", metavar="YAML", help="more settings, and conditions of your own")


def audit(vocoders: list[str] | None, **options: Any) -> None:
    """Show where detectors break, in a report."""
    if vocoders:
        from earmark_audit.subjects import names_of

        options["vocoders"] = dict(zip(names_of([*map(Path, vocoders)]), vocoders, strict=True))
    results = api.audit(**{key: value for key, value in options.items() if value is not None})

    from earmark_audit.report import summary

    found = [f"{f['kind']}: {f['headline']} {f['evidence']}" for f in results["findings"]]
    report = Path(options["out"], "report.html")
    print(*results["notices"], *summary(results), *found, report, sep="\n")
