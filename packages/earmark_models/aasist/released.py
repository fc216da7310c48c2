"""The released AASIST checkpoints' names for things, and ours."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from earmark_models.aasist.model import Aasist
from earmark_models.importer import Importer
from earmark_models.weights import rename, without

# The release was trained on ASVspoof 2019 LA's training set, and chosen on its development set.
TRAIN_AND_DEV = ("ASVspoof 2019 LA train and dev", [f"LA_{n:04d}" for n in range(69, 109)])

_LIGHT: dict[str, Any] = {
    "channels": (32, 32, 24, 24, 24, 24),
    "graph_widths": (24, 32),
    "keep_ratios": (0.4, 0.5, 0.7),
}

_UNUSED = r"^encoder\.\d\.0\.bn1\."  # the release computes these and drops the result
_ATTENTION = {
    "att_proj": "pair",
    "att_weight": "relevance",
    "proj_with_att": "attended",
    "proj_without_att": "direct",
}
_RENAMES = [
    (r"^first_bn", "front_end.norm"),
    (r"^encoder\.(\d)\.0", r"front_end.blocks.\1"),
    (r"\.conv1\.", ".first."),
    (r"\.conv2\.", ".second."),
    (r"\.conv_downsample\.", ".skip."),
    (r"\.bn2?\.", ".norm."),
    (r"^pos_S", "back_end.band_positions"),
    (r"^out_layer", "back_end.output"),
    (r"^(HtrgGAT\w+)\.(norm|att_proj|att_weight|proj_with_att|proj_without_att)\b", r"\1.nodes.\2"),
    *((rf"\.{theirs}M\b", f".master.{ours}") for theirs, ours in _ATTENTION.items()),
    *((rf"\.{theirs}\b", f".attention.{ours}") for theirs, ours in _ATTENTION.items()),
    (r"\.proj_type1", ".temporal"),
    (r"\.proj_type2", ".spectral"),
    (r"\.proj\.", ".gate."),
    (r"^GAT_layer_S", "back_end.spectral"),
    (r"^GAT_layer_T", "back_end.temporal"),
    (r"^pool_S", "back_end.spectral_pool"),
    (r"^pool_T", "back_end.temporal_pool"),
    *(
        (f"^{theirs.format(branch + 1)}", f"back_end.branches.{branch}.{ours}")
        for branch in range(2)
        for theirs, ours in {
            "master{}": "master",
            "HtrgGAT_layer_ST{}1": "first",
            "HtrgGAT_layer_ST{}2": "second",
            "pool_hS{}": "spectral_pool",
            "pool_hT{}": "temporal_pool",
        }.items()
    ),
]


def adapt(released: Mapping[str, Tensor]) -> dict[str, Tensor]:
    state = without(released, _UNUSED)
    for name in [name.removesuffix("11") for name in state if name.endswith("att_weight11")]:
        # Ordered by how many of a pair's nodes are spectral.
        parts = [f"{name}{kinds}" for kinds in ("11", "12", "22")]
        if all(part in state for part in parts):
            state[name] = torch.cat([state.pop(part) for part in parts], dim=1)
    return rename(state, _RENAMES)


IMPORTERS = {
    "aasist": Importer(Aasist, adapt, *TRAIN_AND_DEV),
    "aasist-l": Importer(partial(Aasist, **_LIGHT), adapt, *TRAIN_AND_DEV),
}
