"""What the clips are put through."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Literal

from numpy.random import Generator

from earmark_audio import effects
from earmark_audio.channels import Channel, MissingCodecError
from earmark_audit import edits
from earmark_audit.settings import Settings
from earmark_audit.subjects import WHOLE_CLIPS, Subject
from earmark_core.clip import Clip
from earmark_core.errors import EarmarkError
from earmark_core.labels import Label
from earmark_core.units import Seconds, Waveform
from earmark_data.dataset import Dataset
from earmark_models.bundle import Bundle, choose_device
from earmark_models.tts.griffin_lim import GriffinLim
from earmark_models.tts.interfaces import Vocoder
from earmark_streaming.policy import HARSH_CHANNELS

CLEAN = "clean"
_QUICK = ("trimmed", "first-0.5s")
_QUICK_CHANNELS = ("speex-wb:quality=3", "speex-wb:quality=4,loss=0.2")
_PACKETISED = (
    *("opus:bitrate=16k", "opus:bitrate=8k", "amr-wb:bitrate=12.65k", "amr-wb:bitrate=6.6k"),
    *("speex-wb:quality=4", "speex-wb:quality=3"),
)
_CHANNELS = (
    *(spec + loss for spec in _PACKETISED for loss in ("", ",loss=0.2")),
    *("g711-ulaw", "gsm", "mp3:bitrate=32k"),
)
_INSERTS = (1.6, 0.8, 0.4, 0.2, 0.1)  # seconds
_REACH = 4.0  # seconds within which inserts lie, so that a fixed window holds them


@dataclass(frozen=True)
class Condition:
    """Conditions of one `topic` share a finding.

    `key` is what, beside the name, fixes the audio. With None, only the audio itself can tell.
    A `genuine_only` condition leaves the spoofs as they are, and one that `makes_fakes` turns
    genuine clips into spoofs, which then meet the untouched genuine clips.
    """

    name: str
    section: str
    topic: str
    title: str
    edit: Callable[[Clip, Generator], Clip | None]
    key: Any = ()
    genuine_only: bool = False
    makes_fakes: bool = False
    needs: Literal["prefixes", "window", "rule"] | None = None
    seconds: Seconds | None = None
    skipped: str | None = None

    def obstacle(self, subject: Subject) -> str | None:
        """Why this cannot run for a detector."""
        if self.skipped or not self.needs:
            return self.skipped
        if not subject.bundle.detector.streams:
            return WHOLE_CLIPS
        if self.needs == "window" and (subject.window or 0) <= (self.seconds or 0):
            return "it has no fixed window left to fill"
        return subject.no_policy if self.needs == "rule" else None


def choose_conditions(
    settings: Settings, dataset: Dataset, subjects: Sequence[Subject]
) -> list[Condition]:
    windows = [subject.window for subject in subjects if subject.window]
    donors = edits.Donors(dataset, min([_REACH, *windows]))
    fixed = [*_shortcuts(), *_benign(donors), *_short_fakes(donors), *_time(max([0, *windows]))]
    found = [one for one in fixed if not settings.quick or one.name in _QUICK]
    grid = settings.channels or (_QUICK_CHANNELS if settings.quick else _CHANNELS)
    found += [_channel(spec) for spec in dict.fromkeys(grid) if spec != CLEAN]
    found += [
        _call(spec, settings.deadline) for spec in dict.fromkeys(settings.harsh or HARSH_CHANNELS)
    ]
    if settings.wants("vocoder") and (settings.vocoders or not settings.quick):
        found += _vocoders(settings, str(subjects[0].bundle.detector.device))
    found += [Condition(n, "own", f"own:{n}", n, e, None) for n, e in settings.conditions.items()]
    found = [one for one in found if settings.wants(one.section)]
    names = [CLEAN, *(one.name for one in found)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise EarmarkError(f"two conditions are called {repeated[0]!r}; rename yours")
    for pattern in settings.only or ():
        if not any(fnmatchcase(name, pattern) for name in names):
            raise EarmarkError(f"no condition matches {pattern!r}; there are: {' '.join(names)}")
    return [
        Condition(CLEAN, "baseline", "baseline", "Clean", lambda clip, rng: clip),
        *(one for one in found if any(fnmatchcase(one.name, p) for p in settings.only or ["*"])),
    ]


def _effect(
    name: str, section: str, topic: str, title: str, edit: Callable[[Waveform, int, Generator], Any]
) -> Condition:
    def apply(clip: Clip, rng: Generator) -> Clip:
        return clip.with_audio(edit(clip.audio, clip.sample_rate, rng))

    return Condition(name, section, topic, title, apply)


def _shortcuts() -> Iterator[Condition]:
    yield Condition("trimmed", "shortcuts", "silence", "Silence trimmed", edits.trimmed)
    yield _effect(
        *("padded", "shortcuts", "silence", "Silence added, 0.5 s at each end"),
        lambda audio, rate, rng: effects.add_silence(audio, rate, 0.5, 0.5, rng, -70),
    )
    yield _effect(
        *("quieter", "shortcuts", "level", "Level lowered by 15 dB"),
        lambda audio, rate, rng: effects.gain(audio, -15),
    )
    yield _effect(
        *("louder", "shortcuts", "level", "Level raised by up to 15 dB"),
        lambda audio, rate, rng: effects.gain(audio, 15),
    )
    levelled = partial(edits.levelled, level=-26)
    yield Condition("levelled", "shortcuts", "level", "Level set to -26 dBFS", levelled)


def _benign(donors: edits.Donors) -> Iterator[Condition]:
    def noise(snr: int) -> Condition:
        return _effect(
            *(f"noise-{snr}db", "benign", "noise", f"Pink noise at {snr} dB SNR"),
            lambda audio, rate, rng: effects.add_noise(audio, rate, snr, rng),
        )

    def resampled(via: int) -> Condition:
        return _effect(
            *(f"via-{via}hz", "benign", "resampling", f"Resampled via {via / 1000:g} kHz"),
            lambda audio, rate, rng: effects.resample_round_trip(audio, rate, via),
        )

    yield from (resampled(44_100), resampled(8000), noise(30), noise(15))
    yield _effect(
        *("room", "benign", "reverberation", "Room with an RT60 of 0.4 s"),
        lambda audio, rate, rng: effects.reverberate(audio, rate, 0.4, rng),
    )
    yield _effect(
        *("compressed", "benign", "compression", "Dynamics compressed 4:1"),
        lambda audio, rate, rng: effects.compress(audio, rate),
    )
    for name, how, fade in (("cut", "hard cuts", 0), ("faded", "20 ms fades", 0.02)):
        yield _splice(
            *(f"splice-{name}", "benign", "splices", f"Genuine splice with {how}"),
            *(donors, Label.BONAFIDE, 0.4, fade),
        )


def _short_fakes(donors: edits.Donors) -> Iterator[Condition]:
    for seconds in _INSERTS:
        yield _splice(
            *(f"fake-{seconds:g}s", "short-fakes", "short-fakes", f"Fake insert of {seconds:g} s"),
            *(donors, Label.SPOOF, seconds, 0.02),
        )


def _splice(
    name: str,
    section: str,
    topic: str,
    title: str,
    donors: edits.Donors,
    label: Label,
    seconds: Seconds,
    fade: Seconds,
) -> Condition:
    edit = partial(donors.spliced, label=label, seconds=seconds, fade=fade)
    return Condition(
        *(name, section, topic, title, edit, donors.reach),
        genuine_only=True,
        makes_fakes=label == Label.SPOOF,
        seconds=seconds,
        skipped=donors.lacking(label),
    )


def _time(window: Seconds) -> Iterator[Condition]:
    def prefix(seconds: Seconds, ending: str, topic: str, words: str, **how: Any) -> Condition:
        return Condition(
            *(f"first-{seconds:g}s{ending}", "time", topic, f"First {seconds:g} s{words}"),
            partial(edits.first, seconds=seconds, **how),
            needs="window" if topic == "padding" else "prefixes",
            seconds=seconds,
        )

    yield from (prefix(seconds, "", "early", "") for seconds in (0.5, 1, 2))
    yield prefix(0.5, "-speech", "early", " of speech", of_speech=True)
    yield from (prefix(s, "-zeros", "padding", ", then zeros", fill=window) for s in (0.5, 1))


def _channel(spec: str) -> Condition:
    condition = Condition(spec, "channels", "channels", spec, lambda clip, rng: clip)
    try:
        channel = Channel(spec)
    except MissingCodecError as error:
        return replace(condition, skipped=str(error))
    return replace(condition, edit=lambda clip, rng: channel.apply(clip))


def _call(spec: str, deadline: Seconds) -> Condition:
    through = _channel(spec)

    def edit(clip: Clip, rng: Generator) -> Clip | None:
        is_late = clip.info.spans and clip.info.spans[0].start >= deadline
        return None if is_late else through.edit(clip, rng)

    return replace(
        through, name=f"calls:{spec}", section="time", edit=edit, key=deadline, needs="rule"
    )


def _vocoders(settings: Settings, device: str) -> Iterator[Condition]:
    vocoders: dict[str, Any] = settings.vocoders or {"griffin-lim": None}
    for name, given in vocoders.items():
        key: Any = None
        if given is None:
            vocoder: Vocoder = GriffinLim().to(choose_device(device))
            key = vocoder.init_args()
        elif isinstance(given, Vocoder):
            vocoder = given.to(choose_device(device))
        else:
            key = given if isinstance(given, Bundle) else Bundle(given, device)
            vocoder = key.model(Vocoder)
        yield Condition(
            *(f"vocoder:{name}", "vocoder", "vocoder", f"Rebuilt by {name}"),
            *(edits.Reconstruction(vocoder), key),
            genuine_only=True,
        )
