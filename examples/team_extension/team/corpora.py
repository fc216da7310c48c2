"""A reader for calls that are stored as SPLIT/SPEAKER_NUMBER_KIND.wav."""

from collections.abc import Iterator
from pathlib import Path

from earmark_core.clip import ClipInfo
from earmark_core.labels import Label
from earmark_data.corpora.reader import CorpusReader, Entry

LABELS = {"live": Label.BONAFIDE, "tts": Label.SPOOF}


class Calls(CorpusReader):
    def entries(self, source: Path) -> Iterator[Entry]:
        for path in sorted(source.glob("*/*.wav")):
            speaker, _, kind = path.stem.split("_")
            info = ClipInfo(path.stem, LABELS[kind], speaker=speaker)
            yield Entry(path, info, split=path.parent.name)
