import pytest
import torch


@pytest.fixture(scope="session")
def tiny_wav2vec2(tmp_path_factory):
    """Pre-norm, as XLS-R is, so that its final norm and last layer play no part."""
    import transformers

    torch.manual_seed(0)
    config = transformers.Wav2Vec2Config(
        hidden_size=16,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=16,
        conv_dim=[16] * 7,
        num_conv_pos_embeddings=4,
        num_conv_pos_embedding_groups=2,
        do_stable_layer_norm=True,
        feat_extract_norm="layer",
    )
    folder = tmp_path_factory.mktemp("encoder")
    transformers.Wav2Vec2Model(config).save_pretrained(folder)
    return str(folder)
