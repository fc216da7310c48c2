import json
import socket

import pytest
from huggingface_hub import constants

from earmark import EarmarkError
from earmark_models.bundle import Bundle
from tests.factories import Spectra

NAMED = {"name": "someone/something", "architecture": None}
# This configuration asks the hub about its backbone.
NESTED = {
    "model": {"model_type": "detr", "backbone": "someone/something", "use_timm_backbone": False}
}


@pytest.mark.parametrize(
    ("class_path", "arguments"),
    [
        ("encoders.speech.SpeechEncoder", {**NAMED, "layer": 1}),
        ("encoders.tunable.TunableEncoder", NAMED),
        ("clap.laion.LaionClap", NAMED),
        ("encoders.speech.SpeechEncoder", {**NAMED, "layer": 1, "architecture": NESTED}),
    ],
)
def test_loading_a_bundle_never_contacts_a_hub(tmp_path, monkeypatch, class_path, arguments):
    manifest = Bundle.create(tmp_path, Spectra()).manifest
    assert manifest["kind"] == "embedder"
    manifest["model"] = {"class_path": f"earmark_models.{class_path}", "init_args": arguments}
    (tmp_path / "bundle.json").write_text(json.dumps(manifest))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    for owner, name in ((socket, "getaddrinfo"), (socket.socket, "connect")):
        monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail("it tried to connect"))
    with pytest.raises(EarmarkError, match="never downloads"):
        _ = Bundle(tmp_path).embedder
    assert not constants.HF_HUB_OFFLINE
