"""Reading weights without running code, and loading them with nothing left over."""

import pickle
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from earmark_core.errors import EarmarkError, some


def read_weights(path: Path, inside: str | None = None) -> dict[str, Tensor]:
    """A state dict from a safetensors or PyTorch file, less any DataParallel prefix.

    If the file has an entry named `inside`, that entry is the state dict.
    """
    if not path.is_file():
        raise EarmarkError(f"{path}: no such file")
    try:
        if path.suffix == ".safetensors":
            state: Any = load_file(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, LookupError) as error:
        raise EarmarkError(
            f"{path} is damaged, or holds more than plain tensors ({type(error).__name__})"
        ) from None
    if isinstance(state, Mapping) and inside in state:
        state = state[inside]
    if not isinstance(state, Mapping) or not all(isinstance(v, Tensor) for v in state.values()):
        raise EarmarkError(f"{path} is not a state dict of names and tensors")
    return {name.removeprefix("module."): tensor for name, tensor in state.items()}


def write_weights(state: Mapping[str, Tensor], path: Path) -> None:
    """Write a safetensors file, copying only the tensors that share memory, which it refuses."""
    own, storages = {}, set()
    for name, tensor in state.items():
        tensor = tensor.detach().cpu().contiguous()
        storage = tensor.untyped_storage().data_ptr()
        own[name] = tensor.clone() if storage in storages else tensor
        storages.add(storage)
    save_file(own, path)


class uninitialised(TorchFunctionMode):
    """Within it, layers draw no random parameters. Follow it with `load_strictly`."""

    _DRAWS = (nn.init.kaiming_uniform_, nn.init.uniform_, nn.init.normal_)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in self._DRAWS and isinstance(kwargs.get("tensor"), nn.Parameter):
            return kwargs["tensor"]
        return func(*args, **kwargs)


def without(state: Mapping[str, Tensor], pattern: str) -> dict[str, Tensor]:
    """Drop the tensors whose names contain a match of the regular expression."""
    return {name: tensor for name, tensor in state.items() if not re.search(pattern, name)}


def rename(state: Mapping[str, Tensor], rules: Sequence[tuple[str, str]]) -> dict[str, Tensor]:
    """Apply each regular expression and its replacement, in order, to every name."""
    for pattern, replacement in rules:
        state = {re.sub(pattern, replacement, name): tensor for name, tensor in state.items()}
    return dict(state)


def load_strictly(module: nn.Module, state: Mapping[str, Tensor], source: Path) -> None:
    """Load every tensor into its place, or name those that do not fit."""
    expected = module.state_dict()
    faults = {
        "missing": [name for name in expected if name not in state],
        "unexpected": [name for name in state if name not in expected],
        "of the wrong shape": [
            f"{name} {list(state[name].shape)} for {list(tensor.shape)}"
            for name, tensor in expected.items()
            if name in state and state[name].shape != tensor.shape
        ],
    }
    found = [f"{len(names)} {fault}: {some(names)}" for fault, names in faults.items() if names]
    if found:
        raise EarmarkError(f"{source} does not fit {type(module).__name__}; " + "; ".join(found))
    module.load_state_dict(state)
