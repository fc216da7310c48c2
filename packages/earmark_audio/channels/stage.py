"""One link of a channel: a codec, and the packets that are lost on the way to its decoder."""

import numpy as np

from earmark_audio.channels.catalogue import CLEAN, CODECS, find_codec
from earmark_audio.channels.loss import PacketLoss
from earmark_audio.channels.options import Schema, split_options
from earmark_audio.decode import resample
from earmark_audio.pcm import from_pcm, to_pcm
from earmark_core.errors import EarmarkError
from earmark_core.units import Waveform

_LOSS = Schema(PacketLoss)


class Stage:
    def __init__(self, name: str, options: dict[str, str]) -> None:
        name, codec_class = find_codec(name)
        schema = Schema(codec_class)
        allowed = [*schema.parameters, *_LOSS.parameters]
        if len(set(allowed)) < len(allowed):
            raise EarmarkError(f"{name} may not call an option loss, burst or seed")
        if unknown := [option for option in options if option not in allowed]:
            raise EarmarkError(f"{name} has no option {unknown[0]}; it has {', '.join(allowed)}")
        if "burst" in options and "loss" not in options:
            raise EarmarkError("burst needs loss, the share of packets that are lost")
        values, loss_values = schema.read(options), _LOSS.read(options)
        self.loss = PacketLoss(**loss_values)
        if self.loss.share and not codec_class.conceals:
            able = ", ".join(other for other, codec in CODECS.items() if codec.conceals)
            raise EarmarkError(f"{name} cannot conceal lost packets; loss works with {able}")
        self.codec = codec_class(**values)
        written = schema.write(values)
        if self.loss.share:
            self.codec.check_concealment()
            written += _LOSS.write(loss_values)
        self.spec = f"{name}:{','.join(written)}" if written else name

    def send(self, audio: Waveform, sample_rate: int, rng: np.random.Generator) -> Waveform:
        codec, size = self.codec, self.codec.packet_size
        # A little more audio, so that rounding in the resampler never leaves the result short.
        spare = 0 if sample_rate == codec.sample_rate else 2
        padded = np.pad(audio.clip(-1, 1), (0, spare * (sample_rate // codec.sample_rate + 1)))
        pcm = to_pcm(resample(padded, sample_rate, codec.sample_rate))
        count = -(-(len(pcm) + codec.delay) // size)
        packets = np.pad(pcm, (0, count * size - len(pcm))).reshape(count, size)
        decoded = codec.round_trip(packets, self.loss.draw(count, rng)).ravel()
        if decoded.dtype != np.int16 or decoded.size != packets.size:
            raise EarmarkError(
                f"{self.spec} returned {decoded.size} {decoded.dtype} samples, "
                f"not {packets.size} int16 ones"
            )
        aligned = from_pcm(decoded[codec.delay :][: len(pcm)])
        return resample(aligned, codec.sample_rate, sample_rate)[: len(audio)].clip(-1, 1)


def parse_stages(spec: str) -> list[Stage]:
    stages = []
    for link in spec.split("+"):
        name, _, text = (part.strip() for part in link.partition(":"))
        if name.lower() != CLEAN:
            stages.append(Stage(name, split_options(text)))
        elif text:
            raise EarmarkError(f"{CLEAN} takes no options")
    return stages
