"""A codec that drops the low bits of each sample."""

from earmark_audio.channels import Codec, Lost, Pcm


class Coarse(Codec):
    sample_rate = 16000

    def __init__(self, bits: int = 8) -> None:
        self.shift = 16 - bits

    def round_trip(self, packets: Pcm, lost: Lost) -> Pcm:
        return packets >> self.shift << self.shift
