"""Datasets made from others by filtering, mixing or splitting. They copy no audio."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from earmark_core.errors import EarmarkError, some
from earmark_core.files import atomic, check_new_folder
from earmark_core.labels import Label
from earmark_core.media import distinct_ends
from earmark_core.urls import REMOTES
from earmark_data import alignments
from earmark_data.conditions import Condition, column, matches
from earmark_data.dataset import Dataset
from earmark_data.index import write_view_index
from earmark_data.prepare import SPLIT_NAME
from earmark_data.shards import HOME
from earmark_data.sharing import linked, share_out, taking_order

log = logging.getLogger(__name__)

MOST_CLIPS = 100_000_000
_SOURCE, _SOURCE_ID, _COPY = "source", "source_id", "copy"


def filter_dataset(dataset: Dataset, conditions: Sequence[Condition], out: Path) -> Dataset:
    """The clips that meet every condition. A group is kept only if all of its clips do."""
    check_new_folder(out)
    rows = _rows(dataset)
    met = matches(rows, conditions, str(dataset.path))
    groups = linked(rows, ["group"])
    kept = ~np.isin(groups, groups[~met])
    cause = f"{(met & ~kept).sum()} clip(s) match, but are in groups with others that do not"
    if not kept.any():
        raise EarmarkError(f"{dataset.path}: {cause if met.any() else 'no clip matches'}")
    if (met & ~kept).any():
        log.warning("left out: %s", cause)
    return _write({"": rows.filter(kept)}, [dataset], out)[""]


def mix_datasets(
    datasets: Sequence[Dataset],
    out: Path,
    weights: Sequence[float] | None = None,
    clips: int | None = None,
    seed: int = 0,
) -> Dataset:
    """All the clips, or a draw in which each dataset has its weight's share of them.

    The draw is the largest that repeats no clip, unless `clips` gives its size.
    """
    check_new_folder(out)
    names = distinct_ends([dataset.path for dataset in datasets], "dataset")
    parts = [_rows(dataset, number) for number, dataset in enumerate(datasets)]
    if weights is not None or clips is not None:
        sizes = np.array([len(dataset) for dataset in datasets])
        shares = _shares(sizes.tolist() if weights is None else weights, "weights")
        if len(shares) != len(datasets):
            raise EarmarkError(f"give {len(datasets)} weights, one for each dataset")
        if clips is not None and not 0 < clips <= MOST_CLIPS:
            raise EarmarkError(f"--clips must lie between 1 and {MOST_CLIPS:,}")
        counts = np.rint(shares * (clips or (sizes / shares).min())).astype(int)
        if unused := [name for name, count in zip(names, counts, strict=True) if not count]:
            raise EarmarkError(f"the mix would hold no clip of {some(unused)}; raise --clips")
        rng = np.random.default_rng(abs(seed))
        parts = [_draw(p.head(n), c, rng) for p, n, c in zip(parts, sizes, counts, strict=True)]
    rows = pl.concat(parts)
    name = pl.col(_SOURCE).replace_strict(dict(enumerate(names)), return_dtype=pl.String)
    others = pl.element().filter(pl.element().struct.field("name") != "dataset")
    field = pl.struct(name=pl.lit("dataset"), value=name)
    rows = rows.with_columns(
        *(_told_apart(pl.col(key), name) for key in ("id", "group")),
        extra=pl.concat_list(pl.col("extra").list.eval(others), pl.concat_list(field)),
    )
    if clashes := rows.filter(~pl.col("id").is_first_distinct())["id"].to_list():
        raise EarmarkError(f"the mix would hold these ids twice: {some(clashes)}")
    return _write({"": rows}, datasets, out)[""]


def split_dataset(
    dataset: Dataset, shares: Mapping[str, float], out: Path, by: str = "speaker", seed: int = 0
) -> dict[str, Dataset]:
    """Write `out/<name>` for each share. No value of `by`, group or recording is in two of them."""
    check_new_folder(out)
    if bad := [name for name in shares if not SPLIT_NAME.fullmatch(name)]:
        raise EarmarkError(f"the split {bad[0]!r} cannot name a folder")
    wanted, rows = _shares(list(shares.values()), "shares"), _rows(dataset)
    keys = rows.select("id", "group", "digest", key=column(rows, by, str(dataset.path)))
    if unknown := keys.filter(pl.col("key").is_null())["id"].to_list():
        raise EarmarkError(
            f"{dataset.path}: {len(unknown)} clip(s) have no {by}, and could leak between splits: "
            f"{some(unknown)}. Filter them out, or pass --by with another column, such as id"
        )
    units = linked(keys, ["key", "group", "digest"])
    if (count := units.max() + 1) < len(shares):
        raise EarmarkError(
            f"{dataset.path} cannot make {len(shares)} splits: by {by}, with groups and duplicates "
            f"kept together, it falls into {count} piece(s)"
        )
    places = share_out(units, _classes(rows), wanted, np.random.default_rng(abs(seed)))
    splits = _write({n: rows.filter(places == i) for i, n in enumerate(shares)}, [dataset], out)
    for label in filter(dataset.count, Label):
        if lacking := [name for name, split in splits.items() if not split.count(label)]:
            log.warning("no %s clip is in %s", label, some(lacking))
    return splits


def _rows(dataset: Dataset, number: int = 0) -> pl.DataFrame:
    """Skipped files come last. A view of a view points straight to the audio."""
    rows = pl.concat([dataset.index, dataset.skipped])
    if HOME not in rows.columns:
        rows = rows.with_columns(pl.lit(str(dataset.path.resolve())).alias(HOME))
    return rows.with_columns(
        pl.lit(number).alias(_SOURCE), pl.col("id").alias(_SOURCE_ID), pl.lit(1).alias(_COPY)
    )


def _shares(weights: Sequence[float], what: str) -> NDArray[np.float64]:
    values = np.array(weights, np.float64)
    if not len(values) or not (np.isfinite(values) & (values > 0)).all():
        raise EarmarkError(f"the {what} must be numbers above 0, unlike {list(weights)}")
    return values / values.sum()


def _classes(rows: pl.DataFrame) -> NDArray[np.intp]:
    return rows["label"].fill_null("").rank("dense").to_numpy().astype(np.intp) - 1


def _draw(rows: pl.DataFrame, count: int, rng: np.random.Generator) -> pl.DataFrame:
    """Every clip as often as fits, and then whole groups in the classes' proportions."""
    rounds, rest = divmod(int(count), len(rows))
    extra = taking_order(linked(rows, ["group"]), _classes(rows), rng) < rest
    repeats = pl.Series(rounds + extra.astype(np.int32))
    copies = rows.with_columns(pl.int_ranges(1, repeats + 1, dtype=pl.Int32).alias(_COPY))
    return copies.filter(repeats > 0).explode(_COPY)


def _told_apart(key: pl.Expr, dataset: pl.Expr) -> pl.Expr:
    """`a` becomes `dataset/a` if several datasets have it, and `a#2` in its second copy."""
    shared = pl.col(_SOURCE).min().over(key) != pl.col(_SOURCE).max().over(key)
    prefix = pl.when(shared).then(dataset + "/").otherwise(pl.lit(""))
    suffix = pl.when(pl.col(_COPY) > 1).then(pl.format("#{}", _COPY)).otherwise(pl.lit(""))
    return pl.concat_str(prefix, key, suffix).alias(key.meta.output_name())


def _write(
    views: Mapping[str, pl.DataFrame], sources: Sequence[Dataset], out: Path
) -> dict[str, Dataset]:
    units = _alignments(sources)
    with atomic(out) as scratch:
        for name, rows in views.items():
            (scratch / name).mkdir(parents=True)
            write_view_index(rows, scratch / name, out / name)
            if units is not None:
                ids = rows.select("id", _SOURCE, _SOURCE_ID)
                own = ids.join(units, on=[_SOURCE, _SOURCE_ID]).select(alignments.SCHEMA.names())
                alignments.write_rows(own, scratch / name / alignments.SIDECAR)
    if any(source.is_remote for source in sources):
        log.warning(
            "%s reads remote audio; to use it, list the datasets' URLs in $%s", out, REMOTES
        )
    return {name: Dataset(out / name) for name in views}


def _alignments(sources: Sequence[Dataset]) -> pl.DataFrame | None:
    aligned = list(map(alignments.has_alignments, sources))
    if not all(aligned):
        if any(aligned):
            log.warning("not all of the datasets are aligned, so the mix has no alignments")
        return None
    return pl.concat(
        alignments.current_rows(source, alignments.read_rows(source.path / alignments.SIDECAR))
        .rename({"id": _SOURCE_ID})
        .with_columns(pl.lit(number).alias(_SOURCE))
        for number, source in enumerate(sources)
    )
