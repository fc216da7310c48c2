"""Seeded weights under released checkpoints' names, and what the upstream code makes of them.

Each file in upstream/ holds a reduced model's tensor names by shape, and the outputs of its
authors' code for `seeded_state` and `clips`.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import torch

from tests.factories import faked, noise

TINY_XLSR = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
TINY_XLSR |= {"intermediate_size": 48, "conv_dim": [16] * 7}


def seeded_tensor(name, shape):
    rng, kind = np.random.RandomState(zlib.crc32(name.encode())), name.rpartition(".")[2]
    if kind == "num_batches_tracked":
        return torch.tensor(1)
    if kind in ("running_var", "weight_g", "D") or (kind == "weight" and len(shape) == 1):
        values = rng.uniform(0.5, 1.5, shape)
    elif kind == "A_log":
        values = rng.uniform(-4, 1, shape)
    else:
        values = rng.uniform(-1.4, 1.4, shape) / np.sqrt(np.prod(shape[1:] or 400))
    return torch.tensor(values, dtype=torch.float32)


def upstream(model):
    """A state dict in the released layout, and the outputs that it must give."""
    record = json.loads((Path(__file__).with_name("upstream") / f"{model}.json").read_text())
    state = {
        name: seeded_tensor(name, json.loads(shape))
        for shape, names in record["names"].items()
        for name in names.split()
    }
    return state, np.array(record["outputs"])


def clips():
    """One to repeat, one to cut, and a quiet one that ends in silence."""
    return [noise(0.7, 1), faked(noise(4.3, 2), 1, 3), np.pad(0.1 * noise(1, 3), (0, 8000))]


def resized(architecture, **settings):
    return {**architecture, "model": {**architecture["model"], **settings}}
