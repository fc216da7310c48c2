"""A training run that ends with a bundle, which is calibrated if it holds a detector."""

from collections.abc import Sequence

from earmark_data.datamodules import FeatureDataModule
from earmark_data.parts import Ranks
from earmark_evaluation.calibrating import calibrate_bundle
from earmark_evaluation.inputs import Inputs
from earmark_evaluation.scoring import score_inputs
from earmark_models.bundle import Bundle
from earmark_training.run import Trained, train


def fit_bundle(arguments: Sequence[str], ranks: Ranks | None = None) -> Bundle | None:
    """Train as the options of `earmark fit` say, then calibrate on dev. None beyond rank 0."""
    trained = train(arguments, _finish, ranks)
    if trained is None:
        return None
    _finish(trained)  # a run that was finished already may lack its calibration
    return trained.bundle


def _finish(trained: Trained) -> None:
    bundle, data = trained.bundle, trained.data
    if bundle.kind != "detector":
        return
    features = None
    if isinstance(data, FeatureDataModule) and data.precision == "float32":
        features = data.caches.get(data.dev.path)
    if not bundle.calibration_names():
        calibrate_bundle(bundle, data.dev, "dev", features=features)
    if trained.wandb:
        from earmark_evaluation.report.tracked import dev_sections, log_sections

        table = score_inputs(bundle, Inputs(data.dev), features=features)
        log_sections(trained.wandb, dev_sections(table, data.dev), trained.tracking.wandb_audio)
