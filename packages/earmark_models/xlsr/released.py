"""The released checkpoints' names for things, and ours."""

from earmark_models.importer import Importer

IMPORTERS: dict[str, Importer] = {}
