"""AMR-WB and AMR-NB, through the VisualOn and OpenCORE libraries."""

import ctypes
from collections.abc import Mapping

import numpy as np

from earmark_audio.channels import amr_wb_decoder
from earmark_audio.channels.codec import Codec, Lost, Pcm, bitrate_settings, require
from earmark_audio.channels.native import INT, POINTER, Library, owned, rows
from earmark_audio.pcm import from_pcm, to_pcm

_WIDE_ENCODER = Library(
    "vo-amrwbenc",
    "libvo-amrwbenc0",
    {
        "E_IF_init": (POINTER,),
        "E_IF_encode": (INT, POINTER, INT, POINTER, POINTER, INT),
        "E_IF_exit": (None, POINTER),
    },
)
_NARROW = Library(
    "opencore-amrnb",
    "libopencore-amrnb0",
    {
        "Encoder_Interface_init": (POINTER, INT),
        "Encoder_Interface_Encode": (INT, POINTER, INT, POINTER, POINTER, INT),
        "Encoder_Interface_exit": (None, POINTER),
        "Decoder_Interface_init": (POINTER,),
        "Decoder_Interface_Decode": (None, POINTER, POINTER, POINTER, INT),
        "Decoder_Interface_exit": (None, POINTER),
    },
)
WIDE_BITRATES = (6600, 8850, 12650, 14250, 15850, 18250, 19850, 23050, 23850)
_NARROW_BITRATES = (4750, 5150, 5900, 6700, 7400, 7950, 10200, 12200)
_LARGEST_PACKET = 64
# Both decoders conceal a frame of type NO_DATA, or go on with comfort noise during DTX. They
# ignore the header's quality bit, and so would decode a frame that is only marked as damaged.
_NO_DATA = bytes([15 << 3]).ljust(_LARGEST_PACKET, b"\0")


class AmrWideband(Codec):
    sample_rate, delay, conceals = 16000, 95, True

    def __init__(self, bitrate: int = 12650, dtx: bool = False) -> None:
        require("bitrate", bitrate, WIDE_BITRATES)
        _WIDE_ENCODER.load()
        amr_wb_decoder.LIBRARY.load()
        self._mode, self._dtx = WIDE_BITRATES.index(bitrate), dtx

    @classmethod
    def settings(cls) -> Mapping[str, int]:
        return bitrate_settings(WIDE_BITRATES)

    def check_concealment(self) -> None:
        amr_wb_decoder.check_layout()

    def round_trip(self, packets: Pcm, lost: Lost) -> Pcm:
        decoded, lossy = np.empty_like(packets), lost.any()
        if lossy:
            self.check_concealment()
        gain = _gain_against_overflow(packets)
        payloads = self.encode(to_pcm(from_pcm(packets) * gain) if gain < 1 else packets)
        steps = zip(payloads, rows(decoded), lost, [*lost[1:], False], strict=True)
        with amr_wb_decoder.open_decoder() as decoder:
            for payload, target, gone, next_gone in steps:
                if lossy:
                    decoder.decode_and_repair(_NO_DATA if gone else payload, target, next_gone)
                else:
                    decoder.decode(payload, target)
        return to_pcm(from_pcm(decoded) / gain) if gain < 1 else decoded

    def encode(self, packets: Pcm) -> list[bytes]:
        """Frames in the storage format of RFC 4867."""
        lib, payloads = _WIDE_ENCODER.load(), []
        buffer = ctypes.create_string_buffer(_LARGEST_PACKET)
        with owned(lib.E_IF_init(), lib.E_IF_exit) as encoder:
            for source in rows(packets):
                length = lib.E_IF_encode(encoder, self._mode, source, buffer, self._dtx)
                payloads.append(buffer.raw[:length])
        return payloads


def _gain_against_overflow(packets: Pcm) -> float:
    """VisualOn's input filters wrap where the standard's saturate, which ruins clipped audio.

    They keep 31 Hz to 6.4 kHz. Audio that would peak too high in them is turned down first.
    """
    audio, size = from_pcm(packets.ravel()), 1 << (packets.size + 1000).bit_length()
    if np.abs(audio).max() < 0.5:
        return 1.0
    frequencies = np.fft.rfftfreq(size, 1 / 16000).astype(np.float32)
    s = 1j * frequencies[frequencies <= 6400] / 31
    spectrum = np.fft.rfft(audio, size)[: len(s)] * s**2 / (s**2 + 2**0.5 * s + 1)
    return 0.95 / max(float(np.abs(np.fft.irfft(spectrum, size)).max()), 0.95)


class AmrNarrowband(Codec):
    sample_rate, delay, conceals = 8000, 40, True

    def __init__(self, bitrate: int = 12200, dtx: bool = False) -> None:
        require("bitrate", bitrate, _NARROW_BITRATES)
        _NARROW.load()
        self._mode, self._dtx = _NARROW_BITRATES.index(bitrate), dtx

    @classmethod
    def settings(cls) -> Mapping[str, int]:
        return bitrate_settings(_NARROW_BITRATES)

    def round_trip(self, packets: Pcm, lost: Lost) -> Pcm:
        lib = _NARROW.load()
        decoded, payload = np.empty_like(packets), ctypes.create_string_buffer(_LARGEST_PACKET)
        with (
            owned(lib.Encoder_Interface_init(self._dtx), lib.Encoder_Interface_exit) as encoder,
            owned(lib.Decoder_Interface_init(), lib.Decoder_Interface_exit) as decoder,
        ):
            for source, target, gone in zip(rows(packets), rows(decoded), lost, strict=True):
                lib.Encoder_Interface_Encode(encoder, self._mode, source, payload, 0)
                lib.Decoder_Interface_Decode(decoder, _NO_DATA if gone else payload, target, 0)
        return decoded
