import copy
import shutil

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import earmark
from earmark_core.errors import EarmarkError
from earmark_data.batching import pad
from earmark_models.bundle import Bundle
from earmark_models.encoders.tunable import TunableEncoder
from earmark_models.xlsr import released
from earmark_models.xlsr.scan import linear_scan
from earmark_models.xlsr.sls import XlsrSls
from tests.earmark_models.seeded import TINY_XLSR, clips, resized, upstream

NAMES = ["xlsr-sls", "xlsr-mamba", "xlsr-aasist"]


@pytest.fixture
def imported(tmp_path, monkeypatch):
    monkeypatch.setattr(released, "XLSR_300M", resized(released.XLSR_300M, **TINY_XLSR))

    def run(name, state):
        torch.save({f"module.{key}": value for key, value in state.items()}, tmp_path / "m.pth")
        return earmark.import_checkpoint(name, tmp_path / "m.pth", tmp_path / name).detector.cpu()

    return run


def pretrained(folder, kind="wav2vec2", pre_norm=True):
    """With transformers' default masking, layer drop and dropout."""
    torch.manual_seed(0)
    norm = "layer" if pre_norm else "group"
    config = transformers.AutoConfig.for_model(
        kind, do_stable_layer_norm=pre_norm, feat_extract_norm=norm, **TINY_XLSR
    )
    model = transformers.AutoModel.from_config(config).eval()
    model.save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return model


@pytest.mark.parametrize("name", NAMES)
def test_imports_score_as_upstream_does_and_train_every_weight(name, imported):
    state, outputs = upstream(name)
    detector, (spoof, bonafide) = imported(name, state), outputs.T
    for gradients in (False, True):  # the CPU's own forward pass, and the general one
        with torch.set_grad_enabled(gradients):
            output = detector(*pad(clips()))
        assert output.scores.tolist() == pytest.approx(spoof - bonafide, abs=5e-5)
        assert output.extras["published_score"].tolist() == pytest.approx(bonafide, abs=5e-5)
    output.scores.sum().backward()
    assert [key for key, weight in detector.named_parameters() if weight.grad is None] == []


def test_another_detectors_file_is_refused(imported):
    with pytest.raises(EarmarkError, match=r"does not fit XlsrSls.*missing: gate\.weight"):
        imported("xlsr-sls", upstream("xlsr-mamba")[0])


def test_mamba_has_a_shorter_window_in_the_wild(imported):
    assert imported("xlsr-mamba-wild", upstream("xlsr-mamba")[0]).window == 64_600


def test_mamba_in_mixed_precision_stays_close(imported):
    state, outputs = upstream("xlsr-mamba")
    detector = imported("xlsr-mamba", state)
    with torch.autocast("cpu", torch.bfloat16):
        logits = detector.classify(detector.encode(torch.tensor(clips()[1])[None, :66_800]))
    assert logits[0].tolist() == pytest.approx(outputs[1], abs=0.05)


@given(st.integers(1, 40))
def test_the_scan_and_its_gradients_equal_a_loop(steps):
    generator = torch.Generator().manual_seed(steps)
    decays, inputs, weights = torch.rand(3, steps, 2, 3, generator=generator).double()
    leaves = (decays.where(decays > 0.1, 0).requires_grad_(), inputs.requires_grad_())
    states = [0]
    for decay, value in zip(*leaves, strict=True):
        states.append(decay * states[-1] + value)
    results = [
        (result, *torch.autograd.grad(result, leaves, weights))
        for result in (linear_scan(*leaves), torch.stack(states[1:]))
    ]
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(
    ("kind", "pre_norm"), [("wav2vec2", True), ("wavlm", True), ("hubert", False)]
)
def test_a_training_encoder_equals_transformers_in_eval_mode(kind, pre_norm, tmp_path):
    reference = pretrained(tmp_path, kind, pre_norm)
    encoder, audio = TunableEncoder(str(tmp_path)).train(), torch.randn(2, 4000)
    ours, theirs = encoder(audio), reference(audio).last_hidden_state
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    weights, expected = torch.randn_like(ours), dict(reference.named_parameters())
    for hidden in (ours, theirs):
        hidden.backward(weights)
    for key, weight in encoder.model.named_parameters():
        torch.testing.assert_close(weight.grad, expected[key].grad, atol=2e-3, rtol=1e-3)
    detector = XlsrSls(copy.deepcopy(encoder), 8, 4000)
    detector.zero_grad()
    detector(audio, torch.tensor([4000, 900])).scores.sum().backward()
    assert all(weight.grad is not None for weight in detector.parameters())


def test_what_cannot_work_is_refused(tmp_path):
    pretrained(tmp_path / "plain")
    pretrained(tmp_path / "conformer", "wav2vec2-conformer")
    with pytest.raises(EarmarkError, match="cannot be tuned"):
        TunableEncoder(str(tmp_path / "conformer"))
    with pytest.raises(EarmarkError, match="no layer 4"):
        TunableEncoder(str(tmp_path / "plain"), 4)
    with pytest.raises(EarmarkError, match="700 samples is too short"):
        XlsrSls(TunableEncoder(str(tmp_path / "plain")), window=700)


@pytest.mark.parametrize("name", NAMES)
def test_recipes_tune_the_encoder_and_leave_a_whole_bundle(name, toy, tmp_path, cli):
    start = pretrained(tmp_path / "encoder").feature_extractor.conv_layers[0].conv.weight
    status, _, errors = cli(
        *("fit", "--config", f"detector/{name}", "--out", tmp_path / "run"),
        *("--data.train", toy["train"].path, "--data.dev", toy["dev"].path),
        *("--model.detector.encoder.name", tmp_path / "encoder"),
        *("--model.detector.encoder.layers", 2, "--model.detector.window", 4000),
        *("--data.batch_size", 4, "--trainer.max_steps", 2, "--trainer.enable_progress_bar", False),
    )
    assert status == 0, errors
    shutil.rmtree(tmp_path / "encoder")
    model = Bundle(tmp_path / "run/model", "cpu").detector.encoder.model
    assert len(model.encoder.layers) == 2
    assert 0 < (model.feature_extractor.conv_layers[0].conv.weight - start).abs().max() < 1e-5
