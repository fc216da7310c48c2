"""Corpus readers, by the name that `earmark prepare` takes."""

import pkgutil

from earmark_core.errors import EarmarkError
from earmark_data.corpora.asvspoof import Asvspoof5, Asvspoof2019LA, Asvspoof2021DF, Asvspoof2021LA
from earmark_data.corpora.folder import FolderCorpus
from earmark_data.corpora.had import HalfTruth
from earmark_data.corpora.llama import LlamaPartialSpoofA, LlamaPartialSpoofB
from earmark_data.corpora.music import FakeMusicCaps, Fma, Musdb18, Musdb18Stems, Sonics
from earmark_data.corpora.partialspoof import PartialSpoof
from earmark_data.corpora.reader import CorpusReader
from earmark_data.corpora.speech import LibriSpeech, LJSpeech, Vctk, VoxPopuli
from earmark_data.corpora.synthetic import Audeter, InTheWild, MAilabs, Mlaad
from earmark_data.corpora.table import TableCorpus
from earmark_data.corpora.video import DeepSpeak, FakeAVCeleb

READERS: dict[str, type[CorpusReader]] = {
    "asvspoof2019-la": Asvspoof2019LA,
    "partialspoof": PartialSpoof,
    "had": HalfTruth,
    "llamapartialspoof-a": LlamaPartialSpoofA,
    "llamapartialspoof-b": LlamaPartialSpoofB,
    "asvspoof2021-la": Asvspoof2021LA,
    "asvspoof2021-df": Asvspoof2021DF,
    "asvspoof5": Asvspoof5,
    "in-the-wild": InTheWild,
    "mlaad": Mlaad,
    "audeter": Audeter,
    "deepspeak": DeepSpeak,
    "fakeavceleb": FakeAVCeleb,
    "librispeech": LibriSpeech,
    "ljspeech": LJSpeech,
    "vctk": Vctk,
    "voxpopuli": VoxPopuli,
    "m-ailabs": MAilabs,
    "musdb18": Musdb18,
    "musdb18-stems": Musdb18Stems,
    "fakemusiccaps": FakeMusicCaps,
    "sonics": Sonics,
    "fma": Fma,
    "table": TableCorpus,
    "folder": FolderCorpus,
}


def reader_class(name: str) -> type[CorpusReader]:
    """A shipped reader by name, or anyone's by class path."""
    if name.casefold() in READERS:
        return READERS[name.casefold()]
    unknown = f"unknown format {name!r}; use {', '.join(READERS)} or a CorpusReader's class path"
    if "." not in name:
        raise EarmarkError(unknown)
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise EarmarkError(f"{unknown} ({error})") from None
    if not (isinstance(found, type) and issubclass(found, CorpusReader)):
        raise EarmarkError(unknown)
    return found
