"""The panel's judges learn apart, each from the clips that it heard."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import log_softmax, softmax

from earmark import EarmarkError
from earmark_core.clip import ClipInfo
from earmark_core.labels import Label
from earmark_core.spans import Span
from earmark_data.batching import Batch, Example
from earmark_models.detector import valid_mask
from earmark_models.heads import TemporalHead
from earmark_models.panel import PanelHead
from earmark_models.signal import WIDTH, DetailHead, SignalEncoder
from earmark_training.panel import PanelTask
from tests.factories import noise

INFOS = [
    ClipInfo("genuine", Label.BONAFIDE, attack="full"),
    ClipInfo("whole", Label.SPOOF, attack="part"),
    ClipInfo("unnamed", Label.SPOOF),
    ClipInfo("partial", Label.SPOOF, spans=(Span(0.1, 0.2),), attack="full"),
]
SECONDS = [0.5, 0.3, 0.4, 0.4]
BATCH = Batch.collate(
    [Example(noise(time, seed), INFOS[seed], time) for seed, time in enumerate(SECONDS)]
)


def panel(kinds=3):
    torch.manual_seed(0)
    return PanelHead(TemporalHead(8), DetailHead(4, channels=8), kinds)


def task_of(encoder, toy, kinds=3, **options):
    task = PanelTask(SignalEncoder(encoder, 1), panel(kinds), **options)
    data = SimpleNamespace(learnt=[toy["train"]], dev=toy["dev"])
    task.trainer = SimpleNamespace(datamodule=data)
    task.setup("fit")
    return task


def test_the_logit_is_the_sum_of_each_judges_log_odds_in_any_batch():
    head = panel()
    head.build(WIDTH + 3, 1)
    features, mask = torch.randn(2, 12, WIDTH + 3), valid_mask(torch.tensor([12, 5]), 12)
    outputs = head.eval()(features, mask).detach()
    genuine = np.array([softmax(votes.numpy(), axis=2)[..., 0] for votes in head.votes(outputs)])
    np.testing.assert_allclose(outputs[..., 0], np.log(1 / genuine - 1).sum(0), atol=1e-5)
    torch.testing.assert_close(outputs[1, :5], head(features[1:, :5], mask[1:, :5])[0])


def test_each_judge_reads_its_own_view():
    head = panel()
    head.build(WIDTH + 3, 1)
    features = torch.randn(1, 9, WIDTH + 3, requires_grad=True)
    for votes, own in zip(
        head.votes(head.eval()(features, torch.ones(1, 9, dtype=torch.bool))),
        ([True] * 3 + [False] * WIDTH, [False] * 3 + [True] * WIDTH),
        strict=True,
    ):
        (gradient,) = torch.autograd.grad(votes.square().sum(), features, retain_graph=True)
        assert gradient.any(1)[0].tolist() == own


def by_hand(votes, info, kind):
    """One judge's loss on one clip, from its votes [cells, classes]."""
    logits = np.log(1 / softmax(votes, axis=1)[:, 0] - 1)
    is_spoof = info.label == Label.SPOOF
    fake = np.full(len(votes), is_spoof)
    if info.spans:
        fake[:5] = fake[10:] = False
    by_cell = np.logaddexp(0, np.where(fake, -logits, logits)).mean()
    by_clip = np.logaddexp(0, -logits.mean() if is_spoof else logits.mean())
    naming = 0 if kind is None else -log_softmax(votes[fake == is_spoof].mean(0))[kind]
    return by_clip + 0.5 * by_cell + naming


@pytest.mark.parametrize(("share", "heard"), [(1, 4), (0.5, 2), (0.01, 1)])
def test_the_loss_is_as_by_hand(tiny_wav2vec2, toy, share, heard):
    task = task_of(tiny_wav2vec2, toy, encoded_share=share)
    output = task(BATCH)
    ran = output.extras["encoded"].numpy().astype(bool)
    encoded, detail = (
        np.array(
            [
                by_hand(own[: round(50 * time)].detach().double().numpy(), info, kind)
                for own, time, info, kind in zip(
                    votes, SECONDS, INFOS, [0, 2, None, 1], strict=True
                )
            ]
        )
        for votes in task.detector.head.votes(output.values)
    )
    total, weight = task.loss(BATCH, output)
    assert ran.sum() == heard
    assert (total / weight).item() == pytest.approx(encoded[ran].mean() + detail.mean(), rel=1e-4)


def test_more_attacks_than_kinds_share_them(tiny_wav2vec2, toy):
    assert task_of(tiny_wav2vec2, toy, kinds=1).kinds == {"full": 1, "part": 1}


@pytest.mark.parametrize("share", [0, 1.5])
def test_a_share_out_of_range_is_refused(tiny_wav2vec2, toy, share):
    with pytest.raises(EarmarkError, match="encoded_share"):
        task_of(tiny_wav2vec2, toy, encoded_share=share)
