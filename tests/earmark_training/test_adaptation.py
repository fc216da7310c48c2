import pytest
import torch
from torch import nn

import earmark
from earmark import EarmarkError
from earmark_models.bundle import Bundle
from earmark_models.detector import Detector, DetectorOutput, tile_to_window
from tests.factories import WhistleDetector


class NormedDetector(Detector):
    window = 4800

    def __init__(self):
        super().__init__()
        self.norm, self.output = nn.BatchNorm1d(1), nn.Linear(1, 1)

    def forward(self, waveforms, lengths):
        level = tile_to_window(waveforms, lengths, self.window).std(1, keepdim=True)
        return DetectorOutput(self.output(self.norm(level))[:, 0])


def adapt(source, toy, out, recipe="plain", **changes):
    options = {"model.bundle": source.path, "model.lr": 0.05, "trainer.max_steps": 12}
    options |= {"data.batch_size": 4, "trainer.enable_progress_bar": False}
    options |= {key.replace("__", "."): value for key, value in changes.items()}
    return earmark.fit(f"adaptation/{recipe}", toy["train"], toy["dev"], out, options)


def test_adaptation_learns_and_keeps_the_history_of_its_source(toy, tmp_path):
    backwards = WhistleDetector()
    backwards.scale.weight.data.fill_(-0.1)
    source = Bundle.create(tmp_path / "source", backwards)
    adapted = adapt(source, toy, tmp_path / "run")
    assert earmark.evaluate(earmark.score(source, toy["eval"])).eer > 0.5
    assert earmark.evaluate(earmark.score(adapted, toy["eval"])).eer == 0
    assert adapted.provenance["adapted_from"] == source.manifest["weights"]
    assert adapted.provenance["chosen"]["step"] == 12

    again = adapt(adapted, {**toy, "train": toy["eval"]}, tmp_path / "again")
    assert set(earmark.score(again, toy["train"])["seen"]) == {"clip"}


def test_distillation_holds_the_scores_of_replayed_clips(make_bundle, toy, tmp_path):
    source = make_bundle()
    replay = {"data__augmented": toy["eval"], "model__replay_weight": 0.0}
    held = adapt(source, toy, tmp_path / "a", "replay", model__distillation_weight=9.0, **replay)
    free = adapt(source, toy, tmp_path / "b")
    before, near, far = (earmark.score(b, toy["eval"])["score"] for b in (source, held, free))
    assert (near - before).abs().mean() < (far - before).abs().mean() / 2


@pytest.mark.parametrize("keep", [True, False])
def test_batch_norm_statistics_move_unless_they_are_kept(toy, tmp_path, keep):
    source = Bundle.create(tmp_path / "source", NormedDetector())
    options = {"model__keep_statistics": keep, "trainer__check_val_every_n_epoch": 1}
    adapted = adapt(source, toy, tmp_path / "run", **options)
    assert torch.equal(adapted.detector.norm.running_var, torch.ones(1)) == keep


def test_replay_needs_both_its_clips_and_a_weight(make_bundle, toy, tmp_path):
    source = make_bundle()
    with pytest.raises(EarmarkError, match="replay needs both"):
        adapt(source, toy, tmp_path / "a", "replay")
    with pytest.raises(EarmarkError, match="replay needs both"):
        adapt(source, toy, tmp_path / "b", data__augmented=toy["eval"])


def test_a_frozen_part_stays_as_it_is(toy, tmp_path):
    source = Bundle.create(tmp_path / "source", NormedDetector())
    before = source.detector.state_dict()
    after = adapt(source, toy, tmp_path / "a", model__frozen=["norm"]).detector.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {"output.weight", "output.bias"}
    with pytest.raises(EarmarkError, match="no part nrom; it has norm, output"):
        adapt(source, toy, tmp_path / "b", model__frozen=["nrom"])
