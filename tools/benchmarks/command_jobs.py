"""Each command that `commands` times, beside the Python that does the same.

`IN` stands for the folder of one size of input, which the function gets as its argument. A job
writes to `out` or `out.*`. If the command prints JSON, the function returns the same records.
"""

import shlex
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import earmark
from earmark import coherence, datasets, stream, trace
from earmark.doctor import examine
from earmark_core.options import as_arguments
from tools.benchmarks.command_inputs import PROBE, TUNING, WINDOWS

FROM_ONE, FROM_STARTER, STARTER = ("one", "large"), ("starter", "large"), ("starter",)
UP_TO_STARTER, LARGE = ("one", "starter"), ("large",)
MODEL, EXPERTS = "models/probe", "models/experts"
OUT, TABLE = Path("out"), Path("out.parquet")
EMBEDDER = shlex.join(as_arguments(WINDOWS))
MEASURE = "earmark_tracing.stand_ins.SpectrumGap"


@dataclass(frozen=True)
class Job:
    command: str
    function: Callable[[Path], Any]
    sizes: tuple[str, ...] = FROM_ONE
    again: str | None = None  # what a second run, which finds the first one's work, adds
    changes: str | None = None  # an input that is changed in place, and so is copied to `out`
    stable: Callable[[Any], Any] = lambda records: records  # the part that two runs share


def _fit(recipe: str, options: dict[str, Any], sizes: tuple[str, ...], again: str | None) -> Job:
    words = shlex.join(as_arguments(options))
    return Job(
        f"fit --config {recipe} --data.train IN/train --data.dev IN/dev --out out {words}",
        lambda own: earmark.fit(recipe, own / "train", own / "dev", OUT, options),
        sizes,
        again,
    )


def _detect(bundle: str, name: str, sizes: tuple[str, ...] = FROM_ONE) -> Job:
    return Job(
        f"detect {bundle} IN/{name} --json",
        lambda own: [found.to_dict() for found in earmark.detect(bundle, own / name)],
        sizes,
    )


def _score(name: str, sizes: tuple[str, ...]) -> Job:
    return Job(
        f"score {MODEL} IN/{name} --out out.parquet",
        lambda own: earmark.score(MODEL, own / name, TABLE),
        sizes,
    )


DATA = {
    "prepare": Job(
        "prepare table IN/clips.csv --out out",
        lambda own: earmark.prepare("table", own / "clips.csv", OUT),
    ),
    "inspect": Job("inspect IN/all --json", lambda own: [datasets.inspect(own / "all")]),
    "dataset filter": Job(
        "dataset filter IN/all --where label=spoof --out out",
        lambda own: datasets.filter(own / "all", OUT, "label=spoof"),
    ),
    "dataset mix": Job(
        "dataset mix IN/train IN/dev --weights 3 1 --out out",
        lambda own: datasets.mix([own / "train", own / "dev"], OUT, [3, 1]),
        FROM_STARTER,
    ),
    "dataset split": Job(
        "dataset split IN/all --out out",
        lambda own: datasets.split(own / "all", OUT),
        FROM_STARTER,
    ),
    "splice": Job(
        "splice corpus IN/eval --out out",
        lambda own: earmark.splice("corpus", own / "eval", OUT),
        FROM_STARTER,
    ),
    "align": Job(
        "align out --aligner pocketsphinx",
        lambda _: earmark.align(OUT, "pocketsphinx"),
        UP_TO_STARTER,
        again="",
        changes="IN/english",
    ),
    "channel": Job(
        "channel g711-ulaw IN/call.wav out.wav",
        lambda own: earmark.channel("g711-ulaw", own / "call.wav", "out.wav"),
    ),
}
TRAINING = {
    "doctor": Job(
        "doctor --json",
        lambda _: [[*map(asdict, examine())]],
        ("one",),
        stable=lambda records: [(check["name"], check["status"]) for check in records[0]],
    ),
    "import": Job(
        "import aasist models/AASIST.pth --out out",
        lambda _: earmark.import_checkpoint("aasist", "models/AASIST.pth", OUT),
        ("one",),
    ),
    "fit probe": _fit("probe/frame", PROBE, FROM_STARTER, again="--out other"),
    "fit waveforms": _fit("tracing/detector-tiny", {"trainer.max_epochs": 1}, STARTER, ""),
    "fit tts": _fit("tts/adversarial-tiny", TUNING, STARTER, None),
    "calibrate": Job(
        "calibrate out IN/dev",
        lambda own: earmark.calibrate(OUT, own / "dev"),
        LARGE,
        changes=MODEL,
    ),
    "calibrate two": Job(
        f"calibrate {MODEL} models/second-probe IN/dev --out out",
        lambda own: earmark.fuse([MODEL, "models/second-probe"], own / "dev", OUT),
        STARTER,
    ),
    "study": Job(
        "study models/study.yaml --train IN/train --dev IN/dev --tests.test IN/eval --out out",
        lambda own: earmark.study(
            "models/study.yaml",
            OUT,
            {"train": own / "train", "dev": own / "dev", "tests.test": own / "eval"},
        ),
        STARTER,
        again="",
    ),
}
JUDGING = {
    "score dataset": _score("all", FROM_ONE),
    "score files": _score("audio", LARGE),
    "detect files": _detect(MODEL, "audio", LARGE),
    "detect": _detect(MODEL, "call.wav"),
    "detect AASIST": _detect("models/aasist", "call.wav", UP_TO_STARTER),
    "detect report": Job(
        f"detect {MODEL} IN/audio --report out.html",
        lambda own: earmark.detect(MODEL, own / "audio", report="out.html"),
        UP_TO_STARTER,
    ),
    "eval": Job(
        "eval IN/scores.parquet --json",
        lambda own: [earmark.evaluate(own / "scores.parquet").to_dict()],
        FROM_STARTER,
    ),
    "eval report": Job(
        "eval IN/scores.parquet --report out.html",
        lambda own: earmark.evaluate(own / "scores.parquet", report="out.html"),
        FROM_STARTER,
    ),
    "export": Job(
        "export IN/scores.parquet --format rttm --out out.rttm",
        lambda own: earmark.export(own / "scores.parquet", "rttm", "out.rttm"),
    ),
    "import-frames": Job(
        "import-frames IN/frames.npz --data IN/all --higher-is spoof --out out.parquet",
        lambda own: earmark.import_frames(own / "frames.npz", own / "all", "spoof", TABLE),
    ),
    "audit": Job(
        f"audit {MODEL} --data IN/eval --out out --sections shortcuts",
        lambda own: earmark.audit(MODEL, own / "eval", OUT, sections=["shortcuts"]),
        STARTER,
        again="",
    ),
}
STREAMING = {
    "stream scores": Job(
        f"stream scores {MODEL} IN/all --out out.parquet",
        lambda own: stream.scores(MODEL, own / "all", TABLE),
        UP_TO_STARTER,
    ),
    "stream eval": Job(
        "stream eval --dev IN/dev.parquet --test IN/eval.parquet --earliest 0 --json"
        " --report out.html",
        lambda own: [
            stream.evaluate([own / "dev.parquet"], [own / "eval.parquet"], report="out.html")
        ],
        FROM_STARTER,
    ),
    "stream calibrate": Job(
        "stream calibrate out IN/dev --channel g711-ulaw",
        lambda own: stream.calibrate(OUT, own / "dev", ["g711-ulaw"]),
        STARTER,
        changes=MODEL,
    ),
    "stream decide": Job(
        f"stream decide {MODEL} IN/call.wav --monitor --json",
        lambda own: [
            {"file": str(path), **found.to_dict()}
            for path, found in stream.decide(MODEL, own / "call.wav", monitor=True)
        ],
        UP_TO_STARTER,
    ),
    "stream alarms": Job(
        f"stream alarms {MODEL} IN/eval --json",
        lambda own: [asdict(stream.alarms(MODEL, own / "eval"))],
        STARTER,
    ),
}
COHERENCE = {
    "coherence fit": Job(
        f"coherence fit --expert first IN/train --target IN/dev --out out {EMBEDDER}",
        lambda own: coherence.fit({"first": own / "train"}, own / "dev", OUT, **WINDOWS),
        STARTER,
    ),
    "coherence features": Job(
        f"coherence features IN/eval --out out.parquet {EMBEDDER}",
        lambda own: coherence.features(own / "eval", TABLE, **WINDOWS),
        STARTER,
        again="--overwrite",
    ),
    "coherence explain": Job(
        f"coherence explain {EXPERTS} IN/call.wav --json",
        lambda own: [*map(asdict, coherence.explain(EXPERTS, own / "call.wav"))],
        STARTER,
    ),
    "coherence percentile": Job(
        "coherence percentile IN/coherence.parquet --fake-share 0.5 --out out.parquet",
        lambda own: coherence.percentile(own / "coherence.parquet", 0.5, TABLE),
        STARTER,
    ),
    "coherence reference": Job(
        f"coherence reference IN/eval --fake-share 0.5 --out out {EMBEDDER}",
        lambda own: coherence.reference(own / "eval", 0.5, OUT, **WINDOWS),
        STARTER,
    ),
    "coherence drift": Job(
        f"coherence drift {EXPERTS} IN/eval --json",
        lambda own: [coherence.drift(EXPERTS, own / "eval").to_dict()],
        STARTER,
    ),
    "coherence adapt": Job(
        f"coherence adapt {EXPERTS} IN/eval --out out",
        lambda own: coherence.adapt(EXPERTS, own / "eval", OUT),
        STARTER,
    ),
}
TRACING = {
    "trace pairs": Job(
        "trace pairs IN/eval --vocoder griffin-lim --out out",
        lambda own: trace.pairs(own / "eval", OUT, vocoder="griffin-lim"),
        STARTER,
    ),
    "trace conditions": Job(
        "trace conditions IN/eval --vocoder griffin-lim --out out",
        lambda own: trace.conditions(own / "eval", OUT, "griffin-lim"),
        STARTER,
        again="",
    ),
    "trace table": Job(
        f"trace table IN/eval-conditions --detector {MODEL} --json --report out.html",
        lambda own: [
            trace.table(
                {"eval-conditions": own / "eval-conditions"}, {"probe": MODEL}, report="out.html"
            )
        ],
        STARTER,
    ),
    "trace choose": Job(
        f"trace choose models/tuning IN/eval --base models/tts --measure {MEASURE} --clips 4"
        " --vocoder '{class_path: griffin-lim, init_args: {bands: 40}}' --seeds 1 --json --out out",
        lambda own: [
            trace.choose(
                *("models/tuning", own / "eval", OUT, "models/tts"),
                vocoder={"class_path": "griffin-lim", "init_args": {"bands": 40}},
                measures=[MEASURE],
                clips=4,
                seeds=[1],
            )
        ],
        STARTER,
    ),
}
JOBS = DATA | TRAINING | JUDGING | STREAMING | COHERENCE | TRACING
