"""Another system's frame scores in, and predicted spans out. Needs no torch."""

from earmark_evaluation.exchange.exporting import export_spans
from earmark_evaluation.exchange.importing import import_frames

__all__ = ["export_spans", "import_frames"]
