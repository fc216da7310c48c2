"""The models that the study compares."""

from dataclasses import dataclass
from typing import Literal

from earmark_studies.recipes import Recipe


@dataclass(frozen=True)
class Arm(Recipe):
    """A recipe with some of its options changed.

    Args:
        augmented: The kind of spliced training data that each step also takes a batch of.
        own_layer: Whether the options or the recipe, and not the study, choose the layer.
    """

    augmented: Literal["cases", "mosaics"] | None = None
    own_layer: bool = False

    @property
    def needs_alignments(self) -> bool:
        default = "phones" if self.recipe == "probe/unit" else None
        anchors = self.options.get("model.anchors", self.options.get("model.context", default))
        return anchors in ("phones", "words", "permuted-phones")


HARD, SOFT, PHONES, BEST = "hard frame", "soft frame", "phone units", "best"
FRAME_AUGMENTED, FRAME_CONSISTENT = "frame, augmented", "frame, consistency"
PHONE_AUGMENTED, PHONE_CONSISTENT = "phone, augmented", "phone, consistency"

_SOFT, _CONSISTENT = {"model.targets": "soft"}, {"model.consistency_weight": 1.0}
ARMS = {
    HARD: Arm("probe/frame"),
    SOFT: Arm("probe/frame", _SOFT),
    PHONES: Arm("probe/unit"),
    "word units": Arm("probe/unit", {"model.anchors": "words"}),
    "80 ms units": Arm("probe/unit", {"model.anchors": "grid"}),
    "permuted phone widths": Arm("probe/unit", {"model.anchors": "permuted-phones"}),
    "phone units with offsets": Arm("probe/unit", {"model.offset_weight": 1.0}),
    "frame + phone context": Arm("probe/frame", {**_SOFT, "model.context": "phones"}),
    "frame + 80 ms context": Arm("probe/frame", {**_SOFT, "model.context": "grid"}),
    "frame + duplicated frame": Arm("probe/frame", {**_SOFT, "model.context": "duplicate"}),
    FRAME_AUGMENTED: Arm("probe/frame", _SOFT, "cases"),
    FRAME_CONSISTENT: Arm("probe/frame", {**_SOFT, **_CONSISTENT}, "cases"),
    PHONE_AUGMENTED: Arm("probe/unit", {}, "cases"),
    PHONE_CONSISTENT: Arm("probe/unit", _CONSISTENT, "cases"),
    BEST: Arm("probe/best", {}, "mosaics", own_layer=True),
}

# Each is a weighted sum of arms' rates.
CONTRASTS: dict[str, dict[str, int]] = {
    "frame: augmented - original": {FRAME_AUGMENTED: 1, SOFT: -1},
    "frame: consistency - augmented": {FRAME_CONSISTENT: 1, FRAME_AUGMENTED: -1},
    "phone: augmented - original": {PHONE_AUGMENTED: 1, PHONES: -1},
    "phone: consistency - augmented": {PHONE_CONSISTENT: 1, PHONE_AUGMENTED: -1},
    "consistency: phone - frame": {
        PHONE_CONSISTENT: 1,
        PHONE_AUGMENTED: -1,
        FRAME_CONSISTENT: -1,
        FRAME_AUGMENTED: 1,
    },
    "best - frame, augmented": {BEST: 1, FRAME_AUGMENTED: -1},
}
