import polars as pl
import pytest
from polars.testing import assert_frame_equal

import earmark
from earmark_core.errors import EarmarkError
from earmark_core.keys import read_keys
from earmark_metrics.keyed import join_keys
from earmark_metrics.official import read_verifier_scores, write_official
from earmark_metrics.score_table import read_scores, write_scores

OWN = pl.DataFrame(
    {
        "id": ["=1+1", "'-x", "007"],
        "score": [-1.5, 0.1 + 0.2, None],
        "status": ["ok", "ok", "silent"],
        "label": ["bonafide", "spoof", "spoof"],
        "verdict": ["bonafide", "spoof", None],
        "published_score": [4.0, -2.0, None],
    }
)


@pytest.fixture
def file(tmp_path):
    def write(text, name="scores.txt"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def join(file):
    return lambda scores, keys, *subset: join_keys(
        read_scores(file(scores), "spoof"), read_keys(file(keys, "keys.txt")), *subset
    )


@pytest.mark.parametrize("name", ["s.csv", "s.parquet"])
def test_own_tables_round_trip_and_cannot_be_flipped(tmp_path, name):
    write_scores(OWN, tmp_path / name)
    assert_frame_equal(read_scores(tmp_path / name), OWN)
    with pytest.raises(EarmarkError, match="higher means spoof"):
        read_scores(tmp_path / name, "bonafide")


def test_csv_holds_no_formula(tmp_path):
    write_scores(OWN, tmp_path / "s.csv")
    assert (tmp_path / "s.csv").read_text().splitlines()[1].startswith("'=1+1,-1.5,")


def test_parquet_that_a_user_rewrote_keeps_its_frames_and_is_checked(tmp_path):
    table, path = OWN.with_columns(frame_scores=[0.5, 1.5]), tmp_path / "s.parquet"
    table.write_parquet(path)
    assert_frame_equal(read_scores(path), table)
    pl.concat([table, table]).write_parquet(path)
    with pytest.raises(EarmarkError, match=r"row 4: id .* is repeated"):
        read_scores(path)


@pytest.mark.parametrize(
    "text",
    [
        "a1 1.5\na2 -2.25\n",
        "a1,1.5\na2,-2.25\n",
        "a1 1,5\na2 \N{MINUS SIGN}2,25\n",
        "a1 - bonafide 1.5\na2 A01 spoof -225e-2\n",
        "filename\tcm-score\na1\t1.5\na2\t-2.25\n",
        "Run 3\nid;score\na1;1,5\na2;-2,25\n",
    ],
)
def test_other_tools_scores_need_and_take_a_polarity(file, text):
    found = read_scores(file(text), "bonafide")
    assert found.select("id", "score").rows() == [("a1", -1.5), ("a2", 2.25)]
    with pytest.raises(EarmarkError, match="--higher-is"):
        read_scores(file(text))


def test_another_tools_verdicts_are_not_taken_for_ours(file):
    found = read_scores(file("id,score,verdict,llr\na,1,fake,-1\n"), "spoof")
    assert found.columns == ["id", "score", "status"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a1 1\na2 nan", "line 2: score 'nan' is not a finite"),
        ("a1 1\na2 2\na1 1", "line 3: id 'a1' is repeated"),
        ("a1 oops\na2 2", "line 1"),
        ("a1 1.5\na2 1,234", "line 2: score '1,234'"),
        ("id,score,status\na,,ok", "line 2: .* no score"),
        ("id,score,status,verdict\na,1,ok,fake", "line 2: verdict 'fake'"),
    ],
)
def test_bad_scores_are_named(file, text, cause):
    with pytest.raises(EarmarkError, match=cause):
        read_scores(file(text), "spoof")


def test_the_join_is_by_id_across_folders_and_suffixes(join):
    joined = join("x\\b.1.WAV 2\nx\\a.wav 1", "a real\nb.1 fake").scores
    assert joined.select("score", "label").rows() == [(2, "spoof"), (1, "bonafide")]


@pytest.mark.parametrize(
    ("scores", "cause"),
    [
        ("a 1", "line 2: 'b' has no score"),
        ("a 1\nb 2\nc 3", "no key for 1 scored id"),
        ("x/a 1\ny/a 2\nb 3", "no key for 2 scored id"),
        ("a spoof 1\nb spoof 2", "labels 'a' otherwise"),
    ],
)
def test_the_join_refuses_gaps_and_contradictions(join, scores, cause):
    with pytest.raises(EarmarkError, match=cause):
        join(scores, "a real\nb fake")


def test_2021_keys_count_eval_and_say_so(join):
    keys = "S a none - A07 spoof notrim eval\nS b none - A07 spoof notrim progress"
    keyed = join("a 1\nb 2", keys)
    assert (keyed.scores["id"].to_list(), keyed.tandem_form) == (["a"], "2021")
    assert "'eval'" in keyed.notes[0]
    assert join("a 1\nb 2", keys, "Progress").scores["id"].to_list() == ["b"]
    assert len(join("a 1\nb 2", keys, "all").scores) == 2
    with pytest.raises(EarmarkError, match="no subset 'dev'"):
        join("a 1\nb 2", keys, "dev")


def test_keys_supply_spans_to_frame_scores(file):
    scores = pl.DataFrame({"id": ["a", "b"], "frame_scores": [[0.0], [1.0]]})
    keys = read_keys(file("id;label;spans\na;real;\nb;fake;2-3 0,5-1"))
    assert join_keys(scores, keys).scores["spans"].to_list() == [None, "0.5-1 2-3"]


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("asvspoof2019", "a - bonafide 4.0\nb - spoof -2.0\n"),
        ("asvspoof2021", "a 4.0\nb -2.0\n"),
        ("asvspoof5", "filename\tcm-score\na\t4.0\nb\t-2.0\n"),
    ],
)
def test_official_files_hold_the_published_score(tmp_path, caplog, form, expected):
    write_official(OWN.with_columns(id=pl.Series(["a", "b", "c"])), tmp_path / "out", form)
    assert (tmp_path / "out").read_text() == expected
    assert "leaves out 1" in caplog.text


def test_the_2019_format_needs_labels(tmp_path):
    with pytest.raises(EarmarkError, match="labels"):
        write_official(OWN.drop("label"), tmp_path / "out", "asvspoof2019")


def test_2021_verifier_scores_follow_the_subset(file):
    trials = [(s, k) for s in ("eval", "progress") for k in ("target", "nontarget", "spoof")]
    keys = file("\n".join(f"S {s}{k} none - - {k} notrim {s}" for s, k in trials), "keys.txt")
    scores = file("\n".join(f"S {s}{k} {n}" for n, (s, k) in enumerate(trials)))
    for subset, expected in ((None, [2]), ("progress", [5]), ("all", [2, 5])):
        assert sorted(read_verifier_scores(scores, keys, subset).spoof) == expected
    with pytest.raises(EarmarkError, match="--asv-keys"):
        read_verifier_scores(scores)


def test_a_plain_frame_in_memory_is_checked_like_a_file():
    frame = pl.DataFrame({"id": [1, 2, 3], "label": ["real", "Fake", "fake"], "score": [0, 1, 2]})
    assert earmark.evaluate(frame).eer == 0
    for broken, cause in (
        (frame.with_columns(id=1), "1"),
        (frame.with_columns(score=float("nan")), "finite"),
        (frame.drop("score"), "score"),
    ):
        with pytest.raises(EarmarkError, match=cause):
            earmark.evaluate(broken)


def test_our_own_frame_in_memory_is_checked_like_a_file():
    relabelled = earmark.evaluate(OWN.with_columns(label=pl.Series(["Real", "fake", "fake"])))
    assert (relabelled.bonafide, relabelled.spoof, relabelled.eer) == (1, 1, 0)
    with pytest.raises(EarmarkError, match="is repeated"):
        earmark.evaluate(pl.concat([OWN, OWN]))
