"""The robust recipe's parts: balanced draws, mean logits, and tuning the encoder."""

from collections import Counter

import numpy as np
import pytest
import torch

import earmark
from earmark import EarmarkError
from earmark_data.balancing import BalancedDataModule
from earmark_data.batching import Request
from earmark_data.datamodules import InputSpec
from earmark_models.encoders.speech import SpeechEncoder
from tests.factories import RATE

SPEC = InputSpec(RATE, 0.25)


def options(encoder, **changes):
    quick = {"model.encoder.name": encoder, "model.encoder.layer": 1}
    quick |= {"model.encoder_lr": 3e-3, "data.batch_size": 4, "trainer.enable_progress_bar": False}
    return quick | {key.replace("__", "."): value for key, value in changes.items()}


def test_the_robust_recipe_tunes_only_what_it_uses(toy, tiny_wav2vec2, tmp_path):
    settings = options(tiny_wav2vec2, trainer__max_epochs=10, data__transforms=[])
    settings |= {"model.head.detail.filters": 4, "model.head.detail.channels": 8}
    probe = earmark.fit("detector/robust", toy["train"], toy["dev"], tmp_path, settings).detector
    before, after = SpeechEncoder(tiny_wav2vec2, 1).state_dict(), probe.encoder.state_dict()
    kept = {name for name in before if torch.equal(before[name], after[name])}
    assert kept == {"model.encoder.layer_norm.weight", "model.encoder.layer_norm.bias"}
    table = earmark.score(tmp_path / "model", toy["eval"])
    np.testing.assert_allclose(table["score"], table["frame_scores"].list.mean(), atol=1e-5)
    assert (
        table.filter(attack="full")["score"].min() > table.filter(label="bonafide")["score"].max()
    )


def test_a_tuned_encoder_cannot_be_cached(toy, tiny_wav2vec2, tmp_path):
    with pytest.raises(EarmarkError, match="no frozen encoder to cache"):
        earmark.fit("probe/frame", toy["train"], toy["dev"], tmp_path, options(tiny_wav2vec2))


def draws(data, dataset, count):
    data.bind(SPEC, 1)
    read = data.reader(dataset)
    assert np.array_equal(read(Request(3, 2)).inputs, read(Request(3, 2)).inputs)
    return [read(Request(0, epoch)) for epoch in range(count)]


def test_classes_and_attacks_are_drawn_equally_often(toy):
    data = BalancedDataModule(train=toy["train"].path, dev=toy["dev"].path)
    data.train.index = data.train.index[[0, 2, 1, 5, 9, 13, 3]]  # 2 genuine, 4 full, 1 part
    counts = Counter(example.info.attack for example in draws(data, data.train, 800))
    assert counts == pytest.approx({None: 400, "full": 200, "part": 200}, abs=45)
