"""The released checkpoints' names for things, and ours."""

from collections.abc import Mapping

from torch import Tensor

from earmark_models.component import Component
from earmark_models.encoders.fairseq import BASE, split_encoder
from earmark_models.importer import Importer
from earmark_models.quality.ecapa import EcapaTdnn
from earmark_models.weights import rename

_UTMOS_RENAMES = [(r"_emb$", ""), ("^blstm", "lstm"), ("^projection", "output")]
_ECAPA_RENAMES = [
    (r"\.(conv|norm)\.(\w+)$", r".\2"),  # SpeechBrain wraps each of torch's layers in its own
    (r"\.tdnn1\.", ".first."),
    (r"\.tdnn2\.", ".second."),
    (r"\.res2net_block\.blocks\.", ".scales."),
    (r"\.se_block\.conv1\.", ".squeeze."),
    (r"\.se_block\.conv2\.", ".excite."),
    (r"^mfa", "join"),
    (r"^asp\.tdnn", "attention.0"),
    (r"^asp\.conv", "attention.2"),
    (r"^asp_bn", "norm"),
    (r"^fc", "output"),
]


def adapt_utmos(released: Mapping[str, Tensor]) -> dict[str, Tensor]:
    encoder, rest = split_encoder(released, "wav2vec2.")
    return encoder | rename(rest, _UTMOS_RENAMES)


def adapt_ecapa(released: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return rename(released, _ECAPA_RENAMES)


def _build_utmos() -> Component:
    # Imported here, since they bring transformers with them.
    from earmark_models.encoders.tunable import TunableEncoder
    from earmark_models.quality.utmos import UtmosNetwork

    return UtmosNetwork(TunableEncoder("facebook/wav2vec2-base", architecture=BASE))


IMPORTERS = {
    "utmos": Importer(_build_utmos, adapt_utmos),
    "ecapa": Importer(EcapaTdnn, adapt_ecapa),
}
