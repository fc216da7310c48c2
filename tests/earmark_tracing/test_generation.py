import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import welch

from earmark import EarmarkError, trace
from earmark_data.dataset import Dataset
from earmark_models.bundle import Bundle
from earmark_tracing.plan import plan_conditions
from earmark_tracing.selection import Selection, read_speakers
from tests.earmark_tracing.toys import Scaler, Whistler, write_speech
from tests.factories import noise

WHISTLER = "tests.earmark_tracing.toys.Whistler"


def level(audio):
    return 20 * np.log10(np.sqrt(np.mean(np.square(audio))))


def by_id(dataset):
    return {clip.info.id: clip.audio for clip in dataset}


def test_a_pair_is_a_genuine_clip_and_what_it_prompted(speech, tmp_path, calls):
    (tmp_path / "list.txt").write_text("ann\ncy\n")
    pairs = trace.pairs(speech, tmp_path / "p", Whistler(), clips=6, speakers=tmp_path / "list.txt")
    source, made = by_id(speech), by_id(pairs)
    heard = calls()
    assert all(name == prompt and int(n) == len(source[name]) for name, prompt, n, _ in heard)
    assert sorted(name[:-1] for name, *_ in heard) == ["ann"] * 3 + ["cy"] * 3
    for (name,), rows in pairs.index.group_by("group"):
        assert sorted(rows["label"]) == ["bonafide", "spoof"]
        assert rows["text"].n_unique() == rows["speaker"].n_unique() == 1
        assert np.array_equal(made[f"genuine/{name}"], source[name])


@pytest.mark.parametrize(("asked", "left"), [("match", 0), (-3.0, 3 - 12.04), (None, -12.04)])
def test_the_level_correction_is_one_gain(speech, tmp_path, asked, left):
    clips = list(trace.pairs(speech, tmp_path / "p", vocoder=Scaler(0.25), level=asked))
    gaps = [level(b.audio) - level(a.audio) for a, b in zip(clips[::2], clips[1::2], strict=True)]
    assert gaps == pytest.approx([left] * 12, abs=0.01)


def test_a_gain_leaves_no_gaps_among_the_sample_values(speech, tmp_path):
    genuine = trace.pairs(speech, tmp_path / "p", vocoder=Scaler(2), level="match").clip(0).audio
    assert (genuine * 32768 % 2).mean() == pytest.approx(0.5, abs=0.03)


def test_loud_output_is_turned_down_with_its_pair_and_not_clipped(speech, tmp_path):
    real, fake = trace.pairs(speech, tmp_path / "p", vocoder=Scaler(10), clips=1)
    assert fake.audio == pytest.approx(10 * real.audio, abs=2e-4)
    assert float(fake.info.extra["turned_down"]) > 3


@pytest.mark.parametrize("rate", [16_000, 22_050, 48_000])
def test_format_rate_and_resampler_mark_neither_class(speech, tmp_path, rate):
    (tmp_path / "made").mkdir()
    for number, name in enumerate(speech.index["id"]):
        soundfile.write(tmp_path / f"made/{name}.wav", noise(0.6, number, rate), rate, "FLOAT")
    pairs = trace.pairs(speech, tmp_path / "p", tmp_path / "made")
    assert pairs.index.select("suffix", "sample_rate").unique().rows() == [("flac", 16_000)]
    edges = []
    for start in (0, 1):
        audio = np.concatenate([clip.audio for clip in list(pairs)[start::2]])
        assert np.array_equal(audio * 32768, np.rint(audio * 32768))
        power = welch(audio, nperseg=256)[1]
        edges.append(power[-3:].mean() / power[20:100].mean())
    assert min(edges) > 0.5 if rate == 16_000 else max(edges) < 0.01


def test_conditions_share_sources_and_make_each_half_apart(speech, tmp_path, calls):
    models = Scaler(sample_rate=24_000), Whistler(), Whistler(0.02, gain=0.5)
    found = trace.conditions(speech, tmp_path / "c", *models, join=2)
    assert {name: list(runs) for name, runs in found.made.items()} == {
        **{name: [None] for name in ("R", "V")},
        **{name: [1234, 42, 913] for name in ("T", "FT", "TG")},
    }
    heard = calls()
    prompts = {name: prompt for name, prompt, *_ in heard}
    assert len(heard) == 2 * 3 * 12 and len({tuple(call[:2]) for call in heard}) == 12
    source, texts = by_id(speech), dict(speech.index.select("id", "text").rows())
    for number, genuine in enumerate(found.genuine):
        halves, prompt = genuine.info.group.split("+"), found.prompts.clip(number)
        (name,) = {prompts[half] for half in halves}
        assert name not in halves and name[:-1] == halves[0][:-1] == halves[1][:-1]
        assert np.array_equal(prompt.audio, source[name]) and prompt.info.text == texts[name]
        assert np.array_equal(genuine.audio, np.concatenate([source[half] for half in halves]))
        assert np.array_equal(*(found.made[own][None].clip(number).audio for own in "RV"))
        cut = [800 * len(texts[halves[0]])]
        parts = (np.split(found.made[own][42].clip(number).audio, cut) for own in ("T", "FT", "TG"))
        for base, tuned, matched in zip(*parts, strict=True):
            assert level(matched) == pytest.approx(level(tuned), abs=0.01)
            assert np.corrcoef(base, matched)[0, 1] > 0.9999
    assert len({own.audio_fingerprint for own in found.made["T"].values()}) == 3


def test_a_bundle_a_class_and_a_folder_give_the_same_clips(speech, tmp_path):
    by_class = {"class_path": WHISTLER, "init_args": {"gain": 0.5}}
    bundle = Bundle.create(tmp_path / "bundle", Whistler(gain=0.5))
    runs = trace.conditions(speech, tmp_path / "a", base=by_class, seeds=(1, 2)).made["T"]
    for seed, dataset in runs.items():
        (folder := tmp_path / f"made/seed-{seed}").mkdir(parents=True)
        for clip in dataset:
            soundfile.write(folder / f"{clip.info.group.upper()}.wav", clip.audio, 16_000, "FLOAT")
    for name, model in {"b": bundle.path, "c": tmp_path / "made"}.items():
        other = trace.conditions(speech, tmp_path / name, base=model, seeds=(1, 2)).made["T"]
        assert [d.fingerprint for d in other.values()] == [d.fingerprint for d in runs.values()]
    requests = map(json.loads, (tmp_path / "a/requests.jsonl").read_text().splitlines())
    assert sorted((r["id"], r["text"]) for r in requests) == speech.index["id", "text"].rows()


def test_finished_conditions_are_kept_and_never_mixed_with_others(speech, tmp_path, calls):
    trace.conditions(speech, tmp_path / "c", base=Whistler(), seeds=[1])
    calls()
    trace.conditions(speech, tmp_path / "c", base=Whistler(), tuned=Whistler(0), seeds=[1])
    assert len(calls()) == 12
    for change in ({"base": Whistler(0.2)}, {"clips": 3}, {"rate": 8000}):
        with pytest.raises(EarmarkError, match="made from other"):
            trace.conditions(speech, tmp_path / "c", seeds=[1], **change)


def run(out, source, *launcher, **variables):
    words = [
        "trace",
        "pairs",
        source.path,
        "--synthesiser",
        WHISTLER,
        "--level=match",
        "--out",
        out,
    ]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2]), **variables}
    command = [sys.executable, *launcher, "-m", "earmark", *map(str, words)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def test_two_ranks_resume_a_killed_run_and_equal_one_process(tmp_path, calls):
    source = write_speech(tmp_path / "corpus", each=8)
    assert run(tmp_path / "p", source, KILL_AT="bob2").returncode == -signal.SIGKILL
    assert not (tmp_path / "p").exists() and len(calls()) == 10
    torchrun = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    done = run(tmp_path / "p", source, *torchrun, f"--master-port={port}")
    assert done.returncode == 0, done.stderr
    heard = calls()
    assert sorted(name for name, *_ in heard) == source.index["id"].to_list()[8:]
    assert len({process for *_, process in heard}) == 2
    alone = trace.pairs(source, tmp_path / "alone", Whistler(), level="match")
    assert Dataset(tmp_path / "p").index.equals(alone.index)
    assert not list(tmp_path.glob("p.*"))


@pytest.mark.parametrize(
    "text",
    [
        "ann\ncy",
        "\ufeffSpeaker\r\n\r\nANN \r\nCy\r\n",
        "ann, cy",
        "Held out\n\nAge;Speaker ID\n23;ann\n31;cy",
        '# mine\n"ann";"cy"',
        "ann cy",
    ],
)
def test_speaker_lists_as_they_come(speech, tmp_path, text):
    (tmp_path / "list").write_bytes(text.encode())
    assert read_speakers(tmp_path / "list", speech) == {"ann", "cy"}


def test_the_draw_is_even_over_speakers_and_grows_without_changing(speech):
    few, more = (plan_conditions(speech, Selection(count)).segments for count in (3, 7))
    assert {own.speaker for own in few} == {"ann", "bob", "cy"} and set(few) < set(more)


def test_bad_requests_name_their_cause(speech, toy, tmp_path):
    (tmp_path / "list").write_text("ann\nzed")
    for name, rate in {
        "few/ann0.wav": 16_000,
        "low/ann0.wav": 8000,
        "mp3/ann0.mp3": 16_000,
    }.items():
        (tmp_path / name).parent.mkdir()
        soundfile.write(tmp_path / name, noise(0.5), rate)
    for number, (make, source, options, cause) in enumerate(
        [
            (trace.pairs, speech, {}, "--synthesiser, --vocoder"),
            (trace.pairs, speech, {"speakers": tmp_path / "list", "vocoder": Scaler()}, "2: .*zed"),
            (trace.pairs, speech, {"vocoder": tmp_path / "low"}, "--rate 8000"),
            (trace.pairs, speech, {"vocoder": tmp_path / "mp3"}, "by the codec"),
            (trace.pairs, speech, {"vocoder": Scaler(float("nan"))}, "ann0: .*finite"),
            (trace.pairs, speech, {"vocoder": Whistler()}, "is a synthesiser"),
            (trace.pairs, speech, {"vocoder": "no/such"}, "is no bundle"),
            (trace.pairs, toy["dev"], {"synthesiser": Whistler()}, "have a transcript"),
            (trace.conditions, toy["train"], {"base": Whistler()}, "needs transcripts"),
            (trace.conditions, speech, {"base": tmp_path / "few"}, "lacks audio for 11"),
            (trace.conditions, speech, {"join": 4}, "with 4 more"),
        ]
    ):
        with pytest.raises(EarmarkError, match=cause):
            make(source, tmp_path / f"out{number}", **options)
