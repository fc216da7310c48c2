"""Modules that can describe themselves as data, and be rebuilt from it without running it."""

import importlib
import inspect
import sys
from importlib.machinery import PathFinder
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import nn

from earmark_core.errors import EarmarkError


class Component(nn.Module):
    """A module that remembers its constructor's arguments: JSON values or other components."""

    # What its bundle holds: a detector, embedder, synthesiser, vocoder or quality model.
    kind: ClassVar[str] = "detector"
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        component = super().__new__(cls)
        component.__dict__["_arguments"] = (args, kwargs)
        return component

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Config parsers read the class's signature, which `__new__` would otherwise hide.
        signature = inspect.signature(cls.__init__)
        parameters = list(signature.parameters.values())[1:]
        cls.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]

    @property
    def device(self) -> torch.device:
        tensor = next(chain(self.parameters(), self.buffers()), None)
        return torch.device("cpu") if tensor is None else tensor.device

    def init_args(self) -> dict[str, Any]:
        """What a bundle passes to the constructor before it loads the weights.

        Override it if construction downloads or reads something that the weights replace.
        """
        args, kwargs = self._arguments
        signature = inspect.signature(type(self))
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()  # a later change of defaults must not change stored models
        named = {}
        for name, value in bound.arguments.items():
            kind = signature.parameters[name].kind
            if kind is inspect.Parameter.VAR_KEYWORD:
                named.update(value)
            elif kind is not inspect.Parameter.VAR_POSITIONAL or value:
                named[name] = value
        return named


def describe(value: Any) -> Any:
    """A component as nested `class_path` and `init_args`."""
    if isinstance(value, Component):
        class_path = f"{type(value).__module__}.{type(value).__qualname__}"
        return {"class_path": class_path, "init_args": describe(value.init_args())}
    if isinstance(value, dict):
        return {key: describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise EarmarkError(
        f"a bundle cannot store a constructor argument of type {type(value).__name__}; "
        "use numbers, strings, lists, dicts or other components"
    )


def rebuild(description: Any, origin: Path) -> Any:
    """The inverse of `describe`, for a description that was read from the folder `origin`."""
    if isinstance(description, list):
        return [rebuild(item, origin) for item in description]
    if not isinstance(description, dict):
        return description
    if "class_path" not in description:
        return {key: rebuild(item, origin) for key, item in description.items()}
    component_class = _component_class(str(description["class_path"]), origin)
    return component_class(**rebuild(description.get("init_args", {}), origin))


def _component_class(class_path: str, origin: Path) -> type[Component]:
    module_name, _, name = class_path.rpartition(".")
    refusal = f"{origin}: {class_path} is not an Earmark component from an installed package"
    if module_name not in sys.modules and not _safe_to_import(module_name, origin):
        raise EarmarkError(refusal)
    try:
        found = vars(importlib.import_module(module_name)).get(name)
    except ImportError as error:
        raise EarmarkError(f"{refusal} ({error}); install the package that defines it") from None
    if not (isinstance(found, type) and issubclass(found, Component)):
        raise EarmarkError(refusal)
    return found


def _safe_to_import(module_name: str, origin: Path) -> bool:
    """Importing runs code, so rule out programs and any file that came with the bundle."""
    parts = module_name.split(".")
    if not all(map(str.isidentifier, parts)) or "__main__" in parts:
        return False
    if parts[0] in sys.stdlib_module_names:
        return False
    search_path = sys.path
    for part in parts:
        spec = PathFinder.find_spec(part, search_path)
        if spec is None:
            break
        if spec.origin and Path(spec.origin).resolve().is_relative_to(origin.resolve()):
            return False
        search_path = list(spec.submodule_search_locations or [])
    return True
