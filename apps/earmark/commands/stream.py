"""The commands of the streaming app."""

import argparse
from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Any

from earmark import stream
from earmark.commands.common import OPTIONAL, Commands, add_command, print_table


def add_commands(commands: Commands) -> None:
    about = "Decide early, on growing prefixes and on live calls."
    group = commands.add_parser("stream", help=about, description=about)
    commands = group.add_subparsers(title="commands", metavar="COMMAND", required=True)

    shared = ("--channel", "--skip-bad", "--overwrite", "--device")
    parser = add_command(commands, "scores", scores, "bundle", "inputs", *shared)
    parser.add_argument("--out", required=True, metavar="TABLE", help="a .parquet or .csv file")
    parser.add_argument("--onset", action="store_true", help="begin where speech does")
    _add_schedule(parser)

    parser = add_command(commands, "eval", evaluate, "--json", "--report", "--overwrite")
    parser.add_argument("--dev", nargs="+", required=True, metavar="TABLE", help="one a channel")
    parser.add_argument("--test", nargs="+", required=True, metavar="TABLE", help="likewise")
    _add_rule(parser, earliest=0.0)

    parser = add_command(commands, "calibrate", calibrate, "bundle", "--device")
    parser.add_argument("dataset", help="labelled clips that the model was not trained on")
    parser.add_argument(
        "--channel",
        dest="channels",
        action="append",
        metavar="SPEC",
        **OPTIONAL,
        help="may be repeated; default: lossy Speex, lossy Opus and G.711",
    )
    parser.add_argument("--target-error", type=float, metavar="SHARE", help="on decided calls")
    parser.add_argument("--confidence", type=float, default=0.95, help="default: 0.95")
    parser.add_argument(
        "--no-onset", dest="onset", action="store_false", help="start the clock at once"
    )
    parser.add_argument("--name", help="default: the next number")
    _add_rule(parser, earliest=1.5)
    _add_schedule(parser)

    parser = add_command(commands, "decide", decide, "bundle", "--json", "--skip-bad", "--device")
    parser.add_argument("files", nargs="+", metavar="FILE", help="a recorded call, or a folder")
    _add_call(parser)
    _add_policy(parser)

    parser = add_command(commands, "alarms", alarms, "bundle", "--channel", "--json", "--device")
    parser.add_argument("dataset", help="its bona fide clips are used")
    _add_policy(parser)

    parser = add_command(commands, "serve", serve, "bundle", "--device")
    _add_policy(parser)
    parser.add_argument("--host", default="127.0.0.1", help="default: this machine only")
    parser.add_argument("--port", type=int, default=8765, help="default: 8765; 0 picks a free one")
    parser.add_argument("--max-sessions", dest="sessions", type=int, help="default: 64", **OPTIONAL)
    parser.add_argument(
        "--max-message-bytes", dest="message_bytes", type=int, help="default: 1 MiB", **OPTIONAL
    )
    parser.add_argument("--max-idle", dest="idle", type=float, help="default: 30 s", **OPTIONAL)
    parser.add_argument("--max-call", dest="call", type=float, help="default: 14400 s", **OPTIONAL)

    parser = add_command(commands, "replay", replay)
    parser.add_argument("file", type=Path)
    parser.add_argument("--url", default="ws://127.0.0.1:8765", help="default: %(default)s")
    parser.add_argument("--encoding", choices=("pcm16", "ulaw", "alaw"), default="pcm16")
    parser.add_argument("--speed", type=float, default=1.0, help="default: 1, which is real time")
    _add_call(parser)


def _add_schedule(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--step", type=float, default=0.25, metavar="SECONDS", help="default: 0.25")
    parser.add_argument(
        "--limit", type=float, metavar="SECONDS", help="default: the window, or 4.04"
    )


def _add_rule(parser: argparse.ArgumentParser, earliest: float) -> None:
    parser.add_argument(
        "--theta", type=float, help="the confidence needed; default: 0.9", **OPTIONAL
    )
    parser.add_argument("--persistence", type=int, default=2, help="prefixes in a row; default: 2")
    parser.add_argument(
        "--earliest", type=float, default=earliest, help="shortest prefix; default: %(default)s s"
    )
    parser.add_argument(
        "--prior", type=float, default=0.5, help="the share of spoofs; default: 0.5"
    )


def _add_policy(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rule", metavar="NAME", help="default: the bundle's newest")


def _add_call(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--leg",
        choices=("mix", *range(8)),
        type=lambda s: int(s) if s.isdecimal() else s,
        metavar="N",
        help="the channel to judge, from 0, or mix",
    )
    parser.add_argument("--monitor", action="store_true", help="go on after the first decision")


def scores(**options: Any) -> None:
    """Score the growing prefixes of each clip."""
    table = stream.scores(**options)
    print(f"{options['out']}: {table['score'].count()} prefixes of {table['id'].n_unique()} clips")


def evaluate(json: bool, **options: Any) -> None:
    """Try stopping rules on stored prefix scores."""
    from earmark_streaming import report

    results = stream.evaluate(**options)
    if json:
        print(dumps(results))
        return
    for table in (report.headline, report.gains, report.transfer):
        print_table(table(results))
    print(*report.notices(results), sep="\n")


def calibrate(**options: Any) -> None:
    """Store a stopping rule in the bundle, with a promised error rate if one is asked for."""
    name, policy = stream.calibrate(**options)
    rule, promise = policy.rule, policy.promise
    print(
        f"rule {name}: theta {rule.theta} for {rule.persistence} prefixes from {rule.earliest} s, "
        f"prior {policy.calibrators.prior}, on {' and '.join(policy.channels)}"
    )
    if promise:
        print(
            f"With {promise.confidence:.0%} confidence, at most {promise.target:.2%} of decided "
            f"calls of either class are wrong on these channels (bound {promise.bound:.2%}, "
            f"from {promise.clips} clips). At worst it decides {promise.coverage:.0%} of calls, "
            f"and the mean latency is {promise.latency:.2f} s."
        )


def decide(json: bool, **options: Any) -> None:
    """Decide on recorded calls as a live session would."""
    for path, found in stream.decide(**options):
        print(
            dumps({"file": str(path), **found.to_dict()})
            if json
            else f"{path}: {found.describe()}",
            flush=True,
        )


def alarms(json: bool, **options: Any) -> None:
    """Measure false alarms per hour of monitored genuine speech."""
    found = stream.alarms(**options)
    text = (
        f"{found.per_hour:.1f} false alarms per hour (95% interval {found.interval[0]:.1f} to "
        f"{found.interval[1]:.1f}): {found.alarms} of {found.decisions} decisions, in "
        f"{60 * found.hours:.1f} minutes of {found.calls} call(s)"
    )
    print(dumps(asdict(found)) if json else text)


def serve(**options: Any) -> None:
    """Answer live calls over WebSocket."""
    stream.serve(**options)


def replay(**options: Any) -> None:
    """Send a file to the server in real time, and print its decisions."""
    stream.replay(**options, on_decision=lambda event: print(dumps(event), flush=True))
