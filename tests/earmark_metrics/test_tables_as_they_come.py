import csv
import json

import polars as pl
import pytest

from earmark_core import tables
from earmark_core.delimited import MAX_TEXT_BYTES
from earmark_core.errors import EarmarkError
from earmark_core.keys import read_keys
from earmark_evaluation.report.blocks import Section, Table
from earmark_metrics.keyed import join_keys
from earmark_metrics.score_table import read_scores, write_scores
from earmark_studies.latex import to_latex

COMPOSED, DECOMPOSED = "\N{LATIN SMALL LETTER E WITH ACUTE}", "e\N{COMBINING ACUTE ACCENT}"


@pytest.fixture
def write(tmp_path):
    def write(text, name="t.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("scored", "keyed"),
    [
        (["real/a", "fake/a", "b"], ["/d/real/a.wav", "/d/fake/a.wav", "/d/fake/b.wav"]),
        (["C:\\x\\1\\s\\a.WAV", "C:\\x\\2\\s\\a.WAV", "b"], ["1/s/a", "2/s/a", "3/s/b.flac"]),
        ([DECOMPOSED, "x", "y"], [f"{COMPOSED}.wav", "x.wav", "y.wav"]),
    ],
)
def test_ids_match_by_as_much_of_their_path_as_they_need(write, scored, keyed):
    rows = "".join(f"{name},real,{n}\n" for n, name in reversed(list(enumerate(keyed))))
    keys = read_keys(write(f"id,label,n\n{rows}"))
    joined = join_keys(pl.DataFrame({"id": scored, "score": [0.0, 1, 2]}), keys).scores
    assert joined.select("id", "n").rows() == list(zip(scored, "012", strict=True))


def test_an_id_that_fits_two_keys_is_refused(write):
    keys = read_keys(write("id,label\nreal/a.wav,real\nfake/a.wav,fake\nb.wav,fake\n"))
    with pytest.raises(EarmarkError, match=r"no key for 1 .*: a$"):
        join_keys(pl.DataFrame({"id": ["a", "b"], "score": [0.0, 1]}), keys)


def test_one_speaker_however_the_name_was_typed(write):
    rows = f"{DECOMPOSED},real,{COMPOSED} B\nb,real,{DECOMPOSED}\N{NO-BREAK SPACE}B\n"
    frame = read_keys(write(f"id,label,speaker\n{rows}c,real,\N{EN DASH}\n")).frame
    assert frame["speaker"].to_list() == [f"{COMPOSED} B", f"{COMPOSED} B", None]
    assert frame["id"][0] == DECOMPOSED


def test_a_damaged_first_row_is_not_a_title(write):
    with pytest.raises(EarmarkError, match=r"line 1: .* does not match"):
        read_keys(write("la t 1,spof\nLA_T_2,spoof\n"))


def test_mixed_decimal_signs_are_named(write):
    with pytest.raises(EarmarkError, match=r"line 2: .*thousands separator"):
        read_scores(write("id;score\na;1,5\nb;1.234,5\n"), "spoof")


def test_a_comma_among_whole_numbers_is_ambiguous(write):
    with pytest.raises(EarmarkError, match="line 3: score '1,234' is ambiguous"):
        read_scores(write("id;score\na;812\nb;1,234\n"), "spoof")
    scores = read_scores(write("id;score\na;2\nb;1,234\nc;0,5\n"), "spoof")
    assert scores["score"].to_list() == [2, 1.234, 0.5]


@pytest.mark.parametrize("separator", ",;")
def test_no_cell_of_a_score_table_is_a_formula(tmp_path, separator):
    texts = ["=1+1", "+a", "-a", "@a", "'=a", "a;=1+1", "a;'-b;@c"]
    scores = pl.DataFrame({"id": texts, "score": 1.0, "status": "ok"})
    scores = scores.with_columns(pl.col("id").cast(pl.Categorical).alias("=kind"))
    write_scores(scores, tmp_path / "s.csv")
    with (tmp_path / "s.csv").open(newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
    assert read_scores(tmp_path / "s.csv")["id"].to_list() == texts


def test_latex_keeps_ligatures_and_control_characters_out():
    table = Table("a\r\n\r\nb", ("x",), [("a---b ?` ^^M\x00\x7f",)])
    text = to_latex([Section("", [table])])
    assert r"\caption{a    b}" in text
    assert r"a-{}-{}-b ?\textasciigrave{} \textasciicircum{}\textasciicircum{}M   \\" in text


def test_tables_past_a_limit_are_refused(tmp_path, write, monkeypatch):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    with pytest.raises(EarmarkError, match=r"big\.csv has 2,147,483,649 bytes"):
        read_keys(tmp_path / "big.csv")
    lines = (json.dumps({"id": n, "label": "real", f"c{n}": 1}) for n in range(1001))
    with pytest.raises(EarmarkError, match="1,000 columns"):
        read_keys(write("\n".join(lines), "wide.jsonl"))
    with pytest.raises(EarmarkError, match="line 1: not a JSON object"):
        read_keys(write("[" * 100_000, "deep.jsonl"))
    monkeypatch.setattr(tables, "MAX_ROWS", 2)
    pl.DataFrame({"id": [1, 2, 3], "label": "real"}).write_parquet(tmp_path / "long.parquet")
    with pytest.raises(EarmarkError, match="3 rows, and the limit is 2"):
        read_keys(tmp_path / "long.parquet")
