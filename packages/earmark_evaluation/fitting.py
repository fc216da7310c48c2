"""A training run that ends with a bundle, which is calibrated if it holds a detector."""

from collections.abc import Sequence

from earmark_data.datamodules import FeatureDataModule
from earmark_evaluation.calibrating import calibrate_bundle
from earmark_models.bundle import Bundle
from earmark_training.run import train


def fit_bundle(arguments: Sequence[str]) -> Bundle | None:
    """Train as the options of `earmark fit` say, then calibrate on dev. None beyond rank 0."""
    trained = train(arguments)
    if trained is None:
        return None
    bundle, data = trained.bundle, trained.data
    if bundle.kind == "detector" and not bundle.calibration_names():
        exact = isinstance(data, FeatureDataModule) and data.precision == "float32"
        features = data.caches.get(data.dev.path) if exact else None  # type: ignore[attr-defined]
        calibrate_bundle(bundle, data.dev, "dev", features=features)
    return bundle
