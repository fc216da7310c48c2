import pytest

import earmark
from earmark_models.bundle import Bundle
from tests.earmark_audit.toys import Toy, write_corpus


@pytest.fixture(scope="session")
def biased(tmp_path_factory):
    """Datasets by split."""
    folder = tmp_path_factory.mktemp("biased")
    return earmark.prepare("table", write_corpus(folder / "corpus"), folder / "data", workers=1)


@pytest.fixture(scope="session")
def toy_bundle(biased, tmp_path_factory):
    def make(cue, calibrated=True, **settings):
        bundle = Bundle.create(tmp_path_factory.mktemp("toy") / cue, Toy(cue, **settings))
        if calibrated:
            earmark.calibrate(bundle, biased["dev"])
        return bundle

    return make
