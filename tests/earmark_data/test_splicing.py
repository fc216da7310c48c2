import numpy as np
import polars as pl
import pytest

import earmark
from earmark_audio.splice import Insert, margin, splice
from earmark_core.clip import Clip, ClipInfo
from earmark_core.grid import FrameGrid
from earmark_core.labels import Label
from earmark_data.dataset import Dataset
from earmark_data.splicing import away_from_edits
from tests.factories import RATE, WHISTLE

CELLS = FrameGrid.cells(0.02)


def whistles(clip):
    frames = clip.audio[: len(clip.audio) // 320 * 320].reshape(-1, 320)
    return np.abs(np.fft.rfft(frames))[:, WHISTLE // 50] > 5


@pytest.mark.parametrize("fade", [0, 0.005, 0.05])
def test_occupancy_is_the_donors_share_of_the_mixture(fade):
    host = Clip(ClipInfo("h", Label.BONAFIDE), np.zeros(RATE, "f4"), RATE)
    insert = Insert(3333, 6400, np.full(6400 + 2 * margin(RATE), 0.5, "f4"), Label.SPOOF)
    clip = splice(host, insert, fade)
    shares = CELLS.occupancy(clip.info.spans, 1.0, clip.info.edits)
    np.testing.assert_allclose(shares, 2 * clip.audio.reshape(-1, 320).mean(1), atol=1e-4)


def test_a_case_differs_from_its_host_only_at_one_place(toy, tmp_path):
    source, cases = toy["train"], earmark.splice("cases", toy["train"], tmp_path / "c", 9)
    speakers = dict(source.index.select("id", "speaker").rows())
    clips = {clip.info.id: clip for clip in cases}
    assert len(clips) == 81
    assert {clip.info.role for clip in cases} == {"G"} | {
        kind + fade for kind in ("GG", "GF") for fade in ("", "-5", "-20", "-50")
    }
    for clip in clips.values():
        info, host, fake = clip.info, *(clips[f"{clip.info.group}_{role}"] for role in ("G", "GF"))
        assert speakers[info.extra["host"]] == speakers[info.extra["donor"]] == info.speaker
        assert (info.label == "spoof") == info.role.startswith("GF") == whistles(clip).any()
        if info.role != "G":
            ((start, end),), fade = fake.info.spans, info.edits[0].fade
            changed = np.flatnonzero(clip.audio != host.audio) / RATE
            assert (end - start, info.extra["host"] != info.extra["donor"]) == (
                pytest.approx(0.4),
                True,
            )
            assert changed[[0, -1]] == pytest.approx([start - fade / 2, end + fade / 2], abs=0.001)
            core = slice(round((start + 0.03) * RATE), round((end - 0.03) * RATE))
            assert clip.audio[core].std() == pytest.approx(host.audio[core].std(), rel=0.05)


def test_a_seed_freezes_the_cases_whatever_the_fades(toy, tmp_path):
    def digests(name, **options):
        cases = earmark.splice("cases", toy["train"], tmp_path / name, 3, **options)
        return cases.index.filter(pl.col("role").is_in(["GG", "GF"]))["digest"].to_list()

    assert digests("a") == digests("b", fades=[]) != digests("c", seed=1)


@pytest.mark.parametrize("kind", ["corpus", "mosaics"])
def test_spans_say_exactly_where_the_fake_is(toy, tmp_path, kind):
    spliced = earmark.splice(kind, toy["train"], tmp_path / "c", 2)
    assert spliced.count(Label.SPOOF) >= 12
    for clip in spliced:
        heard = whistles(clip)
        shares = CELLS.occupancy(clip.info.spans, clip.duration, clip.info.edits)[: len(heard)]
        assert heard[
            (shares == 1) & away_from_edits(CELLS.centres(len(heard)), clip.info.edits)
        ].all()
        assert not heard[shares == 0].any()
        assert kind == "mosaics" or all(0.04 <= b - a <= 2 for a, b in clip.info.spans)
    kinds = set(spliced.index["edits"].explode().struct.field("kind").drop_nulls())
    assert kinds == ({"spoof"} if kind == "corpus" else {"spoof", "bonafide"})


def test_other_speakers_are_used_only_when_asked(cli, toy, tmp_path):
    nameless = Dataset(toy["dev"].path)
    nameless.index = nameless.index.with_columns(speaker=pl.lit(None, pl.String))
    with pytest.raises(earmark.EarmarkError, match="--any-speaker"):
        earmark.splice("corpus", nameless, tmp_path / "a")
    assert earmark.splice("corpus", nameless, tmp_path / "a", any_speaker=True).count(Label.SPOOF)
    assert cli("splice", "cases", toy["dev"].path, "--out", tmp_path / "b", "--fades", 0.2)[0] == 1
    assert not (tmp_path / "b").exists()


def test_a_seed_may_be_negative(toy, tmp_path):
    assert len(earmark.splice("cases", toy["train"], tmp_path / "c", 1, seed=-1)) == 9
