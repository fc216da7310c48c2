import json
from functools import partial

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import save_file
from torch.nn import functional as F

import earmark
from earmark import EarmarkError
from earmark_models.bundle import Bundle
from earmark_models.importers import IMPORTERS
from earmark_models.tts.bigvgan import BigVGAN
from earmark_models.tts.discriminators import Discriminators, feature_matching, least_squares
from earmark_models.tts.f5 import F5TTS
from earmark_models.tts.griffin_lim import GriffinLim
from earmark_models.tts.interfaces import Synthesiser, Vocoder
from earmark_models.tts.text import PRINTABLE, characters, read_vocabulary
from earmark_models.tts.vocos import Vocos
from earmark_models.weights import rename
from tests.earmark_models.seeded import upstream
from tests.earmark_models.tiny_tts import F5, REQUESTS, SPEECH, random_f5, thinned

BIGVGAN = {
    **{"resblock": "1", "activation": "snakebeta", "snake_logscale": True, "fmin": 0, "fmax": None},
    **{"sampling_rate": 24000, "n_fft": 1024, "win_size": 1024, "num_mels": 100},
    **{"upsample_rates": [4, 2], "upsample_kernel_sizes": [8, 4], "upsample_initial_channel": 16},
    **{"resblock_kernel_sizes": [3, 7], "resblock_dilation_sizes": [[1, 3], [1, 3]]},
}
V2 = {"use_tanh_at_final": False, "use_bias_at_final": False}


@pytest.fixture
def tiny_importers(monkeypatch):
    for name in ("f5-tts-bigvgan", "f5-tts-vocos", "f5-tts-v1"):
        monkeypatch.setitem(vars(IMPORTERS[name]), "build", partial(F5TTS, **F5))


def write_f5(folder, variant, ending="\n"):
    state, outputs = upstream(f"f5-{variant}")
    folder.mkdir(exist_ok=True)
    (folder / "vocab.txt").write_bytes("".join(token + ending for token in PRINTABLE).encode())
    if variant == "bigvgan":
        torch.save({"ema_model_state_dict": state, "step": 5}, path := folder / "model.pt")
    else:
        save_file(state, path := folder / "model.safetensors")
    return path, outputs


@pytest.mark.parametrize("variant", ["bigvgan", "vocos", "v1"])
def test_f5_in_a_padded_batch_equals_upstream_one_by_one(tmp_path, tiny_importers, variant):
    path, expected = write_f5(tmp_path, variant, "\r\n" if variant == "v1" else "\n")
    model = earmark.import_checkpoint(f"f5-tts-{variant}", path, tmp_path / "b").model(F5TTS).cpu()
    cues = [model.cue(text, torch.from_numpy(audio), said) for text, said, audio, _ in REQUESTS]
    mels = model.generate(cues, [seed for *_, seed in REQUESTS])
    np.testing.assert_allclose(torch.cat([*map(thinned, mels)]), expected[:-8], atol=2e-4)

    mels = [model.mel(torch.from_numpy(audio)) for _, _, audio, _ in REQUESTS] * 4
    texts = [text for text, *_ in REQUESTS] * 4
    with torch.no_grad():
        alone = torch.tensor([model.flow_loss([mels[n]], [texts[n]], [n]) for n in range(8)])
        together = torch.tensor(model.flow_loss(mels, texts, range(8)))
    np.testing.assert_allclose(alone[:, 0] / alone[:, 1], expected[-8:], rtol=1e-4)
    torch.testing.assert_close(together, alone.sum(0))


def test_the_vocabulary_and_the_variant_are_never_guessed(tmp_path, tiny_importers, cli):
    path, _ = write_f5(tmp_path / "F5TTS_v1_Base", "v1")
    vocabulary = path.with_name("vocab.txt").rename(tmp_path / "tokens.txt")
    out = ["--out", tmp_path / "b"]
    assert "import it as f5-tts-v1" in cli("import", "f5-tts-vocos", path, *out)[2]
    assert "--vocabulary" in cli("import", "f5-tts-v1", path, *out)[2]
    out += ["--vocabulary", vocabulary]
    assert "takes no --vocabulary" in cli("import", "vocos", path, *out)[2]
    assert cli("import", "f5-tts-v1", path, *out)[0] == 0
    with pytest.raises(EarmarkError, match="holds no vocoder: its kind is synthesiser"):
        Bundle(tmp_path / "b").model(Vocoder)
    vocabulary.write_text(vocabulary.read_text().strip())
    with pytest.raises(EarmarkError, match="single space"):
        read_vocabulary(vocabulary)


def import_bigvgan(folder, name, **settings):
    state, outputs = upstream(name)
    torch.save({"generator": state}, folder / "generator.pt")
    (folder / "config.json").write_text(json.dumps(BIGVGAN | settings))
    return earmark.import_checkpoint("bigvgan", folder / "generator.pt", folder / "b"), outputs


@pytest.mark.parametrize(("name", "settings"), [("bigvgan", V2), ("bigvgan-v1", {})])
def test_bigvgan_equals_upstream(tmp_path, name, settings):
    bundle, expected = import_bigvgan(tmp_path, name, **settings)
    found = bundle.model(Vocoder).cpu().reconstruct(8 * SPEECH)
    np.testing.assert_allclose(thinned(found), expected, atol=1e-4)


def import_vocos(folder, padding="center"):
    state, outputs = upstream("vocos")
    torch.save(state, folder / "model.bin")
    frames = {"n_fft": 1024, "hop_length": 256, "padding": padding}
    config = {
        "feature_extractor": {"init_args": {"sample_rate": 24000, "n_mels": 100, **frames}},
        "backbone": {"init_args": {"dim": 16, "intermediate_dim": 24, "num_layers": 2}},
        "head": {"init_args": frames},
    }
    (folder / "config.yaml").write_text(yaml.dump(config))
    return earmark.import_checkpoint("vocos", folder / "model.bin", folder / "b"), outputs


def test_vocos_equals_upstream_even_in_silence(tmp_path):
    bundle, expected = import_vocos(tmp_path)
    found = bundle.model(Vocoder).cpu().reconstruct(F.pad(SPEECH, (0, 2048)))
    np.testing.assert_allclose(thinned(found), expected, atol=1e-5)


def test_settings_that_would_load_and_sound_wrong_are_refused(tmp_path):
    with pytest.raises(EarmarkError, match="fmax=8000"):
        import_bigvgan(tmp_path, "bigvgan", **V2, fmax=8000)
    with pytest.raises(EarmarkError, match="padding='same'"):
        import_vocos(tmp_path, "same")


@pytest.mark.parametrize(
    ("name", "file", "damage"),
    [
        ("bigvgan", "config.json", [("false", '"false"'), ("24000", '"24000"'), ("[3, 7]", "3")]),
        ("vocos", "config.yaml", [("dim: 16", "dim: l6"), ("layers: 2", "layers:"), ("100", "0")]),
    ],
)
def test_vocoder_configs_as_they_come(tmp_path, name, file, damage):
    clean, _ = import_vocos(tmp_path) if name == "vocos" else import_bigvgan(tmp_path, name, **V2)
    text = (tmp_path / file).read_text()

    def read(changed):
        (tmp_path / file).write_bytes(changed.encode())
        return IMPORTERS[name].arguments(tmp_path / "weights")

    expected = read(text)
    assert expected.items() <= clean.manifest["model"]["init_args"].items()
    assert read("\ufeff" + text.replace("\n", "\r\n") + "\r\n") == expected
    for changed in ("", "\0", text[: len(text) // 2], *(text.replace(*own) for own in damage)):
        with pytest.raises(EarmarkError, match=file):
            read(changed)


def test_a_vocoders_config_is_found_in_any_case_and_its_faults_are_placed(tmp_path, caplog):
    read, weights = IMPORTERS["vocos"].arguments, tmp_path / "model.bin"
    assert read(weights) == {} and "no config.yaml" in caplog.text
    import_vocos(tmp_path)
    path = (tmp_path / "config.yaml").rename(tmp_path / "Config.YAML")
    assert read(weights)["width"] == 16
    path.write_text("backbone:\n\tdim: 16")
    with pytest.raises(EarmarkError, match="line 2"):
        read(weights)


def test_discriminators_and_losses_equal_upstream():
    state, expected = upstream("discriminators")
    rules = [(r"^mpd\.\w+", "periods"), (r"^mrd\.\w+", "resolutions"), ("conv_post", "convs.5")]
    rules += [("convs", "layers"), ("weight_g", "weight_0"), ("weight_v", "weight_1")]
    model = Discriminators(width=2)
    model.load_state_dict(rename(state, [*rules, ("weight_", "parametrizations.weight.original")]))
    real, fake = model(SPEECH[None]), model(2 * SPEECH.flip(0)[None])
    losses = [least_squares(real, 1) + least_squares(fake, 0), least_squares(fake, 1)]
    losses.append(2 * feature_matching(real, fake))
    found = torch.cat([torch.stack(losses).detach(), *(thinned(maps[-1], 5) for maps in real)])
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_the_default_sizes_are_the_released_ones():
    with torch.device("meta"):
        models = F5TTS(vocabulary=[" "] * 2545), BigVGAN(), Vocos(), Discriminators()
    counts = [sum(weight.numel() for weight in model.parameters()) for model in models]
    assert counts == [337_096_804, 112_414_512, 13_531_650, 41_386_672]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello, world. It\u2019s fine.", "Hello, world. It's fine."),
        ("well-known (test) a,bc 3.5 kg; end.Next", "well-known ( test) a, bc 3.5 kg, end.Next"),
        ("naïve... 1,000--50%", "naï ve ... 1, 000 -- 50%"),
        ("BAT&T bc++9", "B AT&T b c++9"),
    ],
)
def test_text_is_spaced_as_upstream_does(text, expected):
    assert characters(text) == expected


def test_speech_follows_the_seed_and_the_level_of_a_quiet_prompt():
    model = random_f5(steps=2).use_vocoder(GriffinLim(24_000, bands=100, iterations=1))
    quiet = SPEECH / 4
    first = model.speak("Good day.", quiet, "Hi.", 1)
    assert len(first) == 256 * (int(17 / 4 * 9) - 1)
    assert model.tokenise("GOOD DAY ", "Sir") == model.tokenise("good day Sir")
    torch.testing.assert_close(model.speak("Good day.", quiet / 2, "Hi.", 1), first / 2)
    assert not torch.allclose(model.speak("Good day.", quiet, "Hi.", 2), first)
    assert not any("vocoder" in name for name, _ in model.named_modules())
    bad = [("", quiet, "needs a text"), ("Hi", 0 * quiet, "silent"), ("你好", quiet, "Chinese")]
    for text, prompt, cause in [*bad, ("long " * 500, quiet, "shorten")]:
        with pytest.raises(EarmarkError, match=cause):
            model.speak(text, prompt, "Hi.", 1)


def test_a_vocoder_of_other_mels_is_refused():
    with pytest.raises(EarmarkError, match=r"makes bigvgan mels.*Vocos takes vocos mels"):
        random_f5("bigvgan").use_vocoder(Vocos(width=8, depth=1))
    with pytest.raises(EarmarkError, match="16000 Hz"):
        random_f5("v1").use_vocoder(GriffinLim())
    with pytest.raises(EarmarkError, match="needs a vocoder"):
        random_f5().speak("Hi", SPEECH, "Hi", 1)
    with pytest.raises(EarmarkError, match="takes no vocoder"):
        Synthesiser().use_vocoder(GriffinLim())


@pytest.mark.parametrize("rate", [16_000, 24_000])
def test_griffin_lim_rebuilds_the_mel_at_any_length(rate):
    vocoder, crude = GriffinLim(rate), GriffinLim(rate, iterations=0)
    errors = [
        (vocoder.mel(own.reconstruct(SPEECH)) - vocoder.mel(SPEECH)).abs().mean()
        for own in (vocoder, crude)
    ]
    assert errors[0] < 0.15 < 0.4 < errors[1]
    assert torch.equal(vocoder.reconstruct(SPEECH), vocoder.reconstruct(SPEECH))
    assert [len(vocoder.reconstruct(SPEECH[:n])) for n in (1, 1025, 4095)] == [1, 1025, 4095]
