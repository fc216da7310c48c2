"""The released checkpoints' names for things, and ours."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from torch import Tensor

from earmark_models.aasist import released as aasist
from earmark_models.component import Component
from earmark_models.encoders.fairseq import XLSR_300M, split_encoder
from earmark_models.importer import Importer
from earmark_models.weights import rename, without

_ENCODER = "ssl_model.model."
_FINAL_NORM = r"^ssl_model\.model\.encoder\.layer_norm\."
_SLS_RENAMES = [("^fc0", "gate"), ("^first_bn", "norm"), ("^fc1", "hidden"), ("^fc3", "output")]
_AASIST_RENAMES = [
    ("^LL", "projection"),
    (r"^front_end\.norm1", "last_norm"),
    (r"^front_end\.", ""),
]
_SIXTH_BLOCKS = r"^conformer\.(forward|backward)_layers\.5\."
_MAMBA_RENAMES = [
    ("^LL", "projection"),
    ("^first_bn", "norm"),
    (r"^conformer\.forward_layers", "columns.0"),
    (r"^conformer\.backward_layers", "columns.1"),
    (r"^conformer\.norm_f", "last_norm"),
    (r"^conformer\.f_attention_pool", "pools.0"),
    (r"^conformer\.b_attention_pool", "pools.1"),
    (r"^conformer\.LL", "join"),
    (r"^conformer\.classifier", "output"),
    (r"mixer\.in_proj", "input"),
    (r"mixer\.conv1d", "convolution"),
    (r"mixer\.x_proj", "selection"),
    (r"mixer\.dt_proj", "step"),
    (r"mixer\.A_log", "log_rates"),
    (r"mixer\.D$", "skip"),
    (r"mixer\.out_proj", "output"),
]


def adapt_sls(released: Mapping[str, Tensor]) -> dict[str, Tensor]:
    encoder, rest = split_encoder(without(released, _FINAL_NORM), _ENCODER)
    return encoder | rename(rest, _SLS_RENAMES)


def adapt_mamba(released: Mapping[str, Tensor]) -> dict[str, Tensor]:
    encoder, rest = split_encoder(without(released, _SIXTH_BLOCKS), _ENCODER)
    return encoder | rename(rest, _MAMBA_RENAMES)


def adapt_aasist(released: Mapping[str, Tensor]) -> dict[str, Tensor]:
    encoder, rest = split_encoder(released, _ENCODER)
    return encoder | rename(aasist.adapt(rest), _AASIST_RENAMES)


def _build(name: str, **settings: Any) -> Component:
    # Imported here, since they bring transformers with them.
    from earmark_models.encoders.tunable import TunableEncoder
    from earmark_models.xlsr.aasist import XlsrAasist
    from earmark_models.xlsr.mamba import XlsrMamba
    from earmark_models.xlsr.sls import XlsrSls

    encoder = TunableEncoder("facebook/wav2vec2-xls-r-300m", architecture=XLSR_300M)
    return {"sls": XlsrSls, "mamba": XlsrMamba, "aasist": XlsrAasist}[name](encoder, **settings)


_TRAIN = ("ASVspoof 2019 LA train", [f"LA_{number:04d}" for number in range(79, 99)])
IMPORTERS = {
    "xlsr-sls": Importer(partial(_build, "sls"), adapt_sls, *_TRAIN),
    "xlsr-mamba": Importer(partial(_build, "mamba"), adapt_mamba, *aasist.TRAIN_AND_DEV),
    "xlsr-mamba-wild": Importer(
        partial(_build, "mamba", window=64_600), adapt_mamba, *aasist.TRAIN_AND_DEV
    ),
    "xlsr-aasist": Importer(partial(_build, "aasist"), adapt_aasist, *aasist.TRAIN_AND_DEV),
}
