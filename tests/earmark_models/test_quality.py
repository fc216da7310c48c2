from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from jsonargparse import ArgumentParser
from scipy.spatial.distance import cosine

from earmark_audio.decode import read_audio, resample
from earmark_core.errors import EarmarkError
from earmark_models.bundle import Bundle
from earmark_models.encoders.fairseq import BASE
from earmark_models.encoders.tunable import TunableEncoder
from earmark_models.quality.ecapa import EcapaTdnn
from earmark_models.quality.measures import Item, Measure, SpeakerSimilarity, Utmos, WordErrorRate
from earmark_models.quality.released import IMPORTERS
from earmark_models.quality.utmos import UtmosNetwork
from earmark_models.weights import load_strictly
from tests.earmark_models.seeded import clips, resized, upstream

CLIPS = [clip[:24_000] for clip in clips()]
ITEMS = [Item(clip, 16_000, CLIPS[0], 16_000, "a word") for clip in CLIPS]


def bundled(name, network, folder):
    state, outputs = upstream(name)
    load_strictly(network, IMPORTERS[name].adapt(state), folder)
    return Bundle.create(folder / name, network).path, outputs


@pytest.fixture(scope="module")
def ecapa(tmp_path_factory):
    return bundled("ecapa", EcapaTdnn(32, 8), tmp_path_factory.mktemp("quality"))


@pytest.fixture(scope="module")
def wer():
    weights = try_to_load_from_cache("openai/whisper-tiny", "model.safetensors")
    if not isinstance(weights, str):
        pytest.skip("needs openai/whisper-tiny in the local cache")
    return WordErrorRate(weights.removesuffix("model.safetensors"), "cpu")


def test_utmos_scores_as_speechmos_does(tmp_path):
    encoder = TunableEncoder("base", architecture=resized(BASE, num_hidden_layers=1))
    bundle, scores = bundled("utmos", UtmosNetwork(encoder), tmp_path)
    utmos = Utmos(bundle, "cpu")
    assert [utmos.measure([item]) for item in ITEMS] == pytest.approx(scores, abs=2e-5)
    assert utmos.measure(ITEMS[::2]) == pytest.approx(scores[::2].mean(), abs=2e-5)


def test_ecapa_embeds_as_speechbrain_does(ecapa):
    bundle, embeddings = ecapa
    similarity = SpeakerSimilarity(bundle, "cpu")
    for clip, expected in zip(CLIPS, embeddings, strict=True):
        assert similarity.network(torch.tensor(clip)).tolist() == pytest.approx(expected, abs=2e-4)
    expected = np.mean([1 - cosine(embedding, embeddings[0]) for embedding in embeddings])
    with torch.autocast("cpu", torch.bfloat16):
        assert similarity.measure(ITEMS * 22) == pytest.approx(expected, abs=1e-5)


def test_clip_and_prompt_each_have_their_own_rate(ecapa):
    fast, slow = resample(CLIPS[1], 16_000, 24_000), resample(CLIPS[1], 16_000, 22_050)
    similarity = SpeakerSimilarity(ecapa[0])
    assert similarity.measure([Item(fast, 24_000, slow, 22_050, "")]) == pytest.approx(1, abs=1e-3)
    assert similarity.measure([Item(fast, 16_000, slow, 22_050, "")]) < 0.99


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([], "no speech"),
        ([ITEMS[0], replace(ITEMS[0], audio=CLIPS[0][:500])], "audio of item 2 is not mono of"),
        ([replace(ITEMS[0], audio=np.stack([CLIPS[0]] * 2, 1))], "is not mono"),
        ([replace(ITEMS[0], prompt=CLIPS[0] * np.nan, id="x")], "prompt of x has NaN"),
    ],
)
def test_unusable_speech_is_named(items, message, ecapa):
    with pytest.raises(EarmarkError, match=message):
        SpeakerSimilarity(ecapa[0]).measure(items)


def test_the_other_network_is_refused(ecapa):
    with pytest.raises(EarmarkError, match="UtmosNetwork"):
        Utmos(ecapa[0]).measure(ITEMS)


def test_measures_come_from_yaml_and_load_nothing_yet():
    parser = ArgumentParser(exit_on_error=False)
    parser.add_argument("--measures", type=list[Measure])
    config = parser.parse_string("""
        measures:
          - {class_path: earmark_models.quality.measures.Utmos, init_args: {bundle: absent}}
          - {class_path: earmark_models.quality.measures.SpeakerSimilarity, init_args: {bundle: a}}
          - {class_path: earmark_models.quality.measures.WordErrorRate}
    """)
    found = [(own.name, own.higher_is_better) for own in parser.instantiate(config).measures]
    assert found == [("UTMOS", True), ("Similarity", True), ("WER", False)]


def test_wer_counts_all_edits_over_all_normalised_words(wer, monkeypatch):
    pairs = {
        "Mr. Smith's COLOUR isn't twenty-five!": "mister Smith's color is not 25",  # 7 words
        "Red cat.": "a red... hat",
        "Gone": "",
    }
    heard = [SimpleNamespace(text=text) for text in pairs.values()]
    monkeypatch.setattr(wer.transcriber, "transcribe", lambda *_: heard)
    assert wer.measure([replace(ITEMS[0], text=text) for text in pairs]) == pytest.approx(3 / 10)
    with pytest.raises(EarmarkError, match="no words"):
        wer.measure([replace(ITEMS[0], text="...")] * 3)


def test_whisper_hears_real_speech_at_its_own_rate(wer, shared):
    audio, rate = read_audio(shared / "data/LJSpeech-1.1/wavs/LJ001-0002.wav")
    item = Item(audio, rate, audio, rate, "In being comparatively modern, truly.")
    assert wer.measure([item]) == pytest.approx(1 / 5)
