import subprocess
import sys

import pytest
import torch
import transformers

from earmark_models.bundle import Bundle
from earmark_models.encoders.speech import SpeechEncoder
from tests.factories import noise


@pytest.mark.parametrize("kind", ["wav2vec2", "wavlm"])
@pytest.mark.parametrize("large", [False, True])
def test_a_stored_encoder_is_the_same_without_transformers(tmp_path, kind, large):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind,
        **{"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2},
        **{"num_hidden_layers": 2, "conv_dim": [8] * 7, "num_conv_pos_embeddings": 4 + large},
        **{"do_stable_layer_norm": large, "conv_bias": large, "layer_norm_eps": 1e-3},
        feat_extract_norm="layer" if large else "group",
        initializer_range=0.5,
    )
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path / "hub")
    original = SpeechEncoder(str(tmp_path / "hub"), [0, 2])
    stored = Bundle(Bundle.create(tmp_path / "bundle", original).path, "cpu").embedder
    assert not isinstance(stored.model, transformers.PreTrainedModel)
    assert stored.layer_fingerprints() == original.layer_fingerprints()
    clips = [noise(0.3), noise(18, 1)]  # the second reaches WavLM's last bucket
    for ours, theirs in zip(stored.extract(clips), original.extract(clips), strict=True):
        assert (ours == theirs).all()
    if large and kind == "wavlm":
        load = f"from earmark_models.bundle import *; Bundle({str(tmp_path / 'bundle')!r}).embedder"
        check = "import sys; assert 'transformers' not in sys.modules"
        subprocess.run([sys.executable, "-c", f"{load}; {check}"], check=True)
