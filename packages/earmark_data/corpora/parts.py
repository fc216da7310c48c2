"""Audio that lies inside another file: a member of a tar archive, or one stem of a song."""

import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from earmark_audio.decode import UnreadableAudioError, read_audio
from earmark_audio.encode import encode
from earmark_core.errors import EarmarkError
from earmark_core.media import Part, is_media

Stream = tuple[Path, int]  # a file, and which of its audio streams


@dataclass(frozen=True)
class Member(Part):
    """Read by position and never extracted, so its name is only text."""

    offset: int
    size: int

    def read_bytes(self) -> bytes:
        with self.file.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.size)


def tar_members(path: Path) -> Iterator[Member]:
    """The media files of a plain tar archive, without links, devices and hidden files."""
    try:
        with (
            path.open("rb") as file,
            tarfile.open(fileobj=file, mode="r:", errors="replace") as tar,
        ):
            for member in tar:
                is_plain = member.isfile() and not member.issparse()
                if is_plain and is_media(member.name) and Path(member.name).name[0] != ".":
                    yield Member(path, member.name, member.offset_data, member.size)
            file.seek(tar.offset)  # tarfile takes a missing or damaged header for the end
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it has no end marker")
    except tarfile.TarError as error:
        raise EarmarkError(f"{path} is truncated, damaged or not a tar file: {error}") from None


@dataclass(frozen=True)
class Stem(Part):
    """One audio stream of `file`, less another if given, as a WAV file."""

    stream: int
    less: Stream | None = None

    def read_bytes(self) -> bytes:
        audio, rate = read_audio(self.file, stream=self.stream)
        if self.less:
            other, _ = read_audio(self.less[0], rate, stream=self.less[1])
            if len(other) != len(audio):
                raise UnreadableAudioError(str(self), "its stems differ in length")
            audio = audio - other
        return encode(audio, rate, "wav", "pcm_f32le")
