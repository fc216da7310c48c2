import json
import shutil
from collections import Counter

import numpy as np
import polars as pl
import pytest

import earmark
from earmark import EarmarkError, datasets
from earmark_audio.alignment.units import Alignment, Unit
from earmark_core.clip import ClipInfo
from earmark_core.labels import Label
from earmark_data.alignments import read_alignments, write_alignments
from earmark_data.corpora.reader import Entry
from earmark_data.dataset import Dataset
from earmark_data.prepare import write_datasets
from earmark_data.shards import read_payload
from earmark_data.sharing import share_out


@pytest.fixture
def make(tmp_path, write_noise):
    """Clip n is a spoof if n is odd; each keyword is a function of n."""

    def dataset(name, count, file=None, **fields):
        entries = [
            Entry(
                write_noise(file(n) if file else f"{name}{n}.wav", 160),
                ClipInfo(
                    str(n),
                    Label.SPOOF if n % 2 else Label.BONAFIDE,
                    **{k: f(n) for k, f in fields.items()},
                ),
            )
            for n in range(count)
        ]
        return write_datasets(entries, tmp_path / name)[""]

    return dataset


def ids(dataset):
    return dataset.index["id"].to_list()


@pytest.mark.parametrize(
    ("where", "numbers"),
    [
        ("Label = Fake", [1, 3, 5, 7]),
        ("attack=part,-", [0, 2, 3, 4, 6, 7, 8]),
        (["attack!=part", "duration>=1.3", "speaker!=dev0,dev1"], [5, 8]),
        (pl.col("duration") < 1.2, [0, 1]),
    ],
)
def test_a_filter_keeps_the_clips_that_match(toy, tmp_path, where, numbers):
    view = datasets.filter(toy["dev"], tmp_path / "view", where)
    assert ids(view) == [f"dev.{n}" for n in numbers]
    for clip, own in zip(view, map(toy["dev"].clip, numbers), strict=True):
        assert clip.info == own.info and np.array_equal(clip.audio, own.audio)
    assert [path.name for path in view.path.iterdir()] == ["index.parquet"]


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("atack=part", "no column 'atack'"),
        ("attack!=prt", "no clip has the attack prt"),
        ("speaker>2", "needs numbers"),
        ("duration>nan", "not a number"),
        ("duration>99", "no clip matches"),
        ("spoof", "no condition"),
    ],
)
def test_a_bad_filter_writes_nothing(toy, tmp_path, where, cause):
    with pytest.raises(EarmarkError, match=cause):
        datasets.filter(toy["dev"], tmp_path / "view", where)
    assert not list(tmp_path.iterdir())


def test_a_filter_drops_a_group_whole(make, tmp_path):
    paired = make("a", 6, group=lambda n: str(n // 2), extra=lambda n: {"snr": str(n)})
    assert ids(datasets.filter(paired, tmp_path / "v", "snr>=1")) == ["2", "3", "4", "5"]
    with pytest.raises(EarmarkError, match="in groups"):
        datasets.filter(paired, tmp_path / "w", "label=spoof")


@pytest.mark.parametrize(
    ("weights", "clips", "counts"),
    [(None, None, (40, 8)), ([3, 1], None, (24, 8)), ([1, 1], 40, (20, 20))],
)
def test_a_mix_has_its_shares_in_whole_groups(make, tmp_path, weights, clips, counts):
    sources = {"a": make("a", 40, group=lambda n: str(n // 2))}
    sources["b"] = make("b", 8, group=lambda n: str(n // 2))
    mixed = datasets.mix([*sources.values()], tmp_path / "mix", weights, clips)
    assert Counter(clip.info.extra["dataset"] for clip in mixed) == dict(
        zip("ab", counts, strict=True)
    )
    assert len(set(ids(mixed))) == sum(counts)
    assert set(Counter(mixed.index["group"]).values()) == {2}
    for clip in mixed:
        number = int(clip.info.id.rpartition("/")[2].partition("#")[0])
        assert np.array_equal(clip.audio, sources[clip.info.extra["dataset"]].clip(number).audio)


def test_a_draw_is_seeded_and_keeps_the_classes_proportions(make, tmp_path):
    source = make("a", 40)
    draws = [datasets.mix(source, tmp_path / str(n), clips=10, seed=n // 2) for n in range(3)]
    assert ids(draws[0]) == ids(draws[1]) != ids(draws[2])
    assert [draw.count(Label.SPOOF) for draw in draws] == [5] * 3


@pytest.mark.parametrize("weights", [[1], [1, 0], [1, float("nan")]])
def test_bad_weights_are_refused(toy, tmp_path, weights):
    with pytest.raises(EarmarkError, match="weights"):
        datasets.mix([toy["dev"], toy["eval"]], tmp_path / "mix", weights)


@pytest.mark.parametrize("seed", range(3))
def test_no_speaker_group_or_recording_spans_splits(make, tmp_path, seed):
    source = make(
        "a",
        60,
        file=lambda n: f"{n % 58}.wav",
        speaker=lambda n: str(n // 4),
        group=lambda n: "g" if n in (10, 30) else None,
    )
    splits = datasets.split(source, tmp_path / "s", {"x": 3, "y": 1, "z": 1}, seed=seed)
    assert sorted(name for own in splits.values() for name in ids(own)) == sorted(ids(source))
    for key in ("speaker", "group", "digest"):
        values = [set(own.index[key].drop_nulls()) for own in splits.values()]
        assert sum(map(len, values)) == len(set.union(*values))
    assert [len(own) for own in splits.values()] == pytest.approx([36, 12, 12], abs=4)


def test_splits_get_their_share_of_each_class_and_none_is_empty():
    rng, shares = np.random.default_rng(0), np.array([0.8, 0.1, 0.1])
    units = np.arange(200).repeat(rng.integers(1, 50, 200))
    classes = (units < 40).astype(int)
    places = share_out(units, classes, shares, rng)
    for kind in (0, 1):
        own = places[classes == kind]
        assert np.bincount(own) / len(own) == pytest.approx(shares, abs=0.02)
    assert sorted(share_out(np.arange(3), np.zeros(3, int), shares, rng)) == [0, 1, 2]


def test_a_split_that_would_leak_is_refused(make, toy, tmp_path):
    with pytest.raises(EarmarkError, match="have no speaker"):
        datasets.split(make("a", 4), tmp_path / "s")
    with pytest.raises(EarmarkError, match="3 piece"):
        datasets.split(toy["dev"], tmp_path / "s", dict.fromkeys("abcd", 1))
    with pytest.raises(EarmarkError, match="cannot name a folder"):
        datasets.split(toy["dev"], tmp_path / "s", {"../up": 1})


def test_views_of_views_keep_alignments_and_outlive_them(make, tmp_path):
    sources = [make(name, 2) for name in "ab"]
    for end, source in zip((0.004, 0.008), sources, strict=True):
        write_alignments(source, {"1": Alignment([Unit(0, end)], None)})
    mixed = datasets.mix(sources, tmp_path / "mix")
    datasets.filter(mixed, tmp_path / "view", "label=spoof")
    shutil.rmtree(mixed.path)
    view = Dataset(tmp_path / "view")
    units = {name: own.tolist() for name, own in read_alignments(view, "phones").items()}
    assert units == {"a/1": [[0, 0.004]], "b/1": [[0, 0.008]]}
    assert (
        read_payload(view.path, view.index.row(1, named=True)) == (tmp_path / "b1.wav").read_bytes()
    )


def test_a_view_moves_alone_or_with_its_audio_and_notices_a_change(make, tmp_path):
    datasets.filter(make("here/a", 4), tmp_path / "here/view", "label=spoof")
    assert len(Dataset(shutil.copytree(tmp_path / "here/view", tmp_path / "alone")).clip(1).audio)
    assert len(Dataset((tmp_path / "here").rename(tmp_path / "there") / "view").clip(1).audio)
    with pytest.raises(EarmarkError, match="which is missing"):
        Dataset(tmp_path / "alone")
    make("here/a", 4, file=lambda n: f"other{n}.wav")
    with pytest.raises(EarmarkError, match="does not hold 1, 3"):
        Dataset(tmp_path / "alone")


def test_only_views_have_a_version_that_older_readers_refuse(toy, tmp_path):
    view = datasets.filter(toy["dev"], tmp_path / "view", "label=spoof")
    stored = [pl.read_parquet_metadata(own.path / "index.parquet") for own in (toy["dev"], view)]
    assert [metadata["earmark.dataset"] for metadata in stored] == ["1", "2"]


@pytest.mark.parametrize("trick", ["plain folder", "other file", "other bytes", "format 1"])
def test_a_forged_view_reads_only_clips_of_datasets(make, tmp_path, trick):
    source = make("a", 2)
    index = datasets.filter(source, tmp_path / "view", "label=spoof").index
    private = shutil.copytree(
        source.path, tmp_path / "private", ignore=lambda *_: ["index.parquet"]
    )
    home = str(private if trick in ("plain folder", "format 1") else source.path)
    changes = {"other file": {"shard": pl.lit("index.parquet")}, "other bytes": {"offset": 0}}
    metadata = {"earmark.dataset": "1" if trick == "format 1" else "2"}
    index.with_columns(home=pl.lit(home), **changes.get(trick, {})).write_parquet(
        tmp_path / "view/index.parquet",
        metadata={**metadata, "earmark.homes": json.dumps({home: [home]})},
    )
    with pytest.raises(EarmarkError, match=r"is a view of|view/shard-000000\.tar: cannot read"):
        Dataset(tmp_path / "view").clip(0)


def test_the_commands_make_datasets_that_score_as_their_sources(cli, toy, make_bundle, tmp_path):
    mix, splits, view = (tmp_path / name for name in ("mix", "splits", "view"))
    assert cli("dataset", "mix", toy["train"].path, toy["eval"].path, "--out", mix)[0] == 0
    assert cli("dataset", "split", mix, "--shares", "a=1", "b=1", "--out", splits)[0] == 0
    status, out, _ = cli("dataset", "filter", mix, "--where", "dataset=eval", "--out", view)
    assert (status, out.split()[-5:]) == (0, ["4", "4", "0", "0", "0.2"])
    assert "not empty" in cli("dataset", "filter", mix, "--where", "label=spoof", "--out", view)[2]
    bundle = make_bundle()
    whole = earmark.score(bundle, [toy["train"], toy["eval"]]).sort("id")
    halves = earmark.score(bundle, [splits / "a", splits / "b"]).sort("id")
    assert halves["score"].to_list() == pytest.approx(whole["score"].to_list(), abs=1e-5)


def test_inspect_counts_and_finds_duplicates(make, cli, tmp_path):
    files = ["x.wav", "x.wav", "x.wav", "y.wav", "z.wav"]
    make(
        "set/a",
        5,
        files.__getitem__,
        speaker="ppqqr".__getitem__,
        attack=lambda n: "T" if n % 2 else None,
    )
    make("set/b", 2, ["w.wav", "y.wav"].__getitem__, speaker="rs".__getitem__)
    found = json.loads(cli("inspect", tmp_path / "set", "--json")[1])
    assert found["datasets"][0] == {
        "dataset": str(tmp_path / "set/a"),
        **{"clips": 5, "bonafide": 3, "spoof": 2, "unlabelled": 0, "skipped": 0, "seconds": 0.05},
        "durations": {"min": 0.01, "median": 0.01, "max": 0.01},
        "sample_rates": {"16000": 5},
        "speakers": {"p": 2, "q": 2, "r": 1},
        "attacks": {"T": 2},
        "duplicates": {
            "clips": 2,
            "recordings": 1,
            "with_both_labels": 1,
            "examples": [["0", "1", "2"]],
        },
    }
    (shared,) = found["shared"]
    assert (shared["speakers"], shared["examples"], shared["with_both_labels"]) == (
        ["r"],
        [["3", "1"]],
        0,
    )
    assert "3 = 1" in cli("inspect", tmp_path / "set/a", tmp_path / "set/b")[1]
