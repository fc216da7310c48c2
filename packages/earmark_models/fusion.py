"""Several detectors as one."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from earmark_audio.decode import resample
from earmark_audio.windows import has_signal
from earmark_core.errors import EarmarkError
from earmark_core.units import Samples, Seconds
from earmark_models.detector import Detector, DetectorOutput

_RESAMPLER_REACH = 0.1  # seconds kept past a member's window, so that its end is not filtered


class Fusion(Detector):
    """The sum of an affine map of each member's score, which is also kept as `member_N`.

    Each member hears the clip at its own rate and through its own window. One whose window
    holds no signal adds nothing.
    """

    slopes: Tensor
    intercepts: Tensor
    bias: Tensor

    def __init__(self, members: list[Detector]) -> None:
        super().__init__()
        if len(members) < 2:
            raise EarmarkError("a fusion needs two detectors at least")
        self.members, self._detectors = nn.ModuleList(members), tuple(members)
        self.sample_rate = max(member.sample_rate for member in members)
        self.min_duration = max(member.min_duration for member in members)
        self.streams = all(member.streams for member in members)
        if len({(member.sample_rate, member.window) for member in members}) == 1:
            self.window = members[0].window
        # Long files are cut for the member that hears least, unless another needs more.
        spans = [_span(member) for member in members]
        self.scan_duration = math.inf if math.inf in spans else max(min(spans), self.min_duration)
        self.register_buffer("slopes", torch.full([len(members)], 1 / len(members)))
        self.register_buffer("intercepts", torch.zeros(len(members)))
        self.register_buffer("bias", torch.zeros(()))

    @property
    def columns(self) -> list[str]:
        return [f"member_{number}" for number in range(1, len(self.members) + 1)]

    def hears_only_the_start(self) -> list[bool]:
        """For each member, whether its window is shorter than what `detect` cuts files into."""
        return [bool(one.window) and _span(one) < self.scan_duration for one in self._detectors]

    def forward(self, waveforms: Tensor, lengths: Tensor) -> DetectorOutput:
        clips = [row[:length] for row, length in zip(waveforms, lengths.tolist(), strict=True)]
        scores = torch.stack([self._member_scores(one, clips) for one in self._detectors], dim=1)
        extras = dict(zip(self.columns, scores.unbind(1), strict=True))
        return DetectorOutput(self._fuse(scores), extras=extras)

    def score_prefixes(self, clips: Sequence[Tensor], ends: Sequence[Tensor]) -> list[Tensor]:
        """Members share work between prefixes, where none needs resampling or cutting."""
        longest = max((int(own.max()) for own in ends), default=0)
        if all(self._takes_as_is(member, longest) for member in self._detectors):
            found = [member.score_prefixes(clips, ends) for member in self._detectors]
            return [self._fuse(_checked(torch.stack(own, 1))) for own in zip(*found, strict=True)]
        return super().score_prefixes(clips, ends)

    def _takes_as_is(self, member: Detector, samples: Samples) -> bool:
        return member.sample_rate == self.sample_rate and samples <= (member.window or samples)

    def _fuse(self, scores: Tensor) -> Tensor:
        return (scores * self.slopes + self.intercepts).nansum(dim=1) + self.bias

    def _member_scores(self, member: Detector, clips: Sequence[Tensor]) -> Tensor:
        """NaN where the member's window is silent."""
        heard = [self._as_heard(member, clip) for clip in clips]
        scores = self.bias.new_full([len(clips)], torch.nan)
        rows = [
            row
            for row, clip in enumerate(heard)
            if len(clip) != member.window or has_signal(clip.detach().cpu().numpy())
        ]
        if rows:
            batch = pad_sequence([heard[row] for row in rows], batch_first=True)
            lengths = torch.tensor([len(heard[row]) for row in rows], device=batch.device)
            scores[rows] = _checked(member(batch, lengths).scores)
        return scores

    def _as_heard(self, member: Detector, clip: Tensor) -> Tensor:
        if member.sample_rate != self.sample_rate:
            if member.window:
                clip = clip[: round((_span(member) + _RESAMPLER_REACH) * self.sample_rate)]
            audio = resample(clip.detach().cpu().numpy(), self.sample_rate, member.sample_rate)
            clip = torch.from_numpy(audio).to(clip.device)
        return clip[: member.window]


def _span(member: Detector) -> Seconds:
    return member.window / member.sample_rate if member.window else member.scan_duration


def _checked(scores: Tensor) -> Tensor:
    """A member's own NaN must not pass for silence."""
    if not scores.isfinite().all():
        raise EarmarkError("a member of the fusion gave a score that is NaN or infinite")
    return scores.float()
