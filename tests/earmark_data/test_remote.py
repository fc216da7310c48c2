import logging
import os
import pickle
import shutil
import traceback
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from torch.utils.data import DataLoader

import earmark
from earmark import EarmarkError, datasets
from earmark_core import fetching, urls
from earmark_core.options import as_arguments
from earmark_core.urls import redact
from earmark_data.dataset import Dataset
from tests.servers import LOGIN, QUERY, SECRET, serve

KINDS = ["signed", "login", "s3"]


@pytest.fixture
def server(toy, tmp_path, monkeypatch):
    """Holds the splits in a folder, or bucket, named `data`."""
    shutil.copytree(toy["dev"].path.parent, tmp_path / "www/data")
    monkeypatch.setattr(fetching, "FIRST_WAIT", 0)
    monkeypatch.setattr(urls, "_given", {})
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    with serve(tmp_path / "www") as running:
        settings = {
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy"),
            **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
            **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1"),
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": f"http://{running.host}",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        yield running
    fetching._file_system.cache_clear()


def address(server, kind="signed", name="dev"):
    return {
        "signed": f"http://{server.host}/data/{name}/?{QUERY}",
        "login": f"http://{LOGIN}@{server.host}/data/{name}",
        "s3": f"s3://data/{name}",
    }[kind]


def same_audio(first, second):
    return all(np.array_equal(a.audio, b.audio) for a, b in zip(first, second, strict=True))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("kind", KINDS)
def test_clips_stream_here_and_in_forked_workers(server, toy, kind):
    dataset = Dataset(Path(address(server, kind)))  # as a config's `Path` field gives it
    assert dataset.fingerprint == toy["dev"].fingerprint
    assert same_audio(dataset.clips(range(9)), toy["dev"])
    forked = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 60}
    assert same_audio(DataLoader(range(9), None, collate_fn=dataset.clip, **forked), toy["dev"])
    assert same_audio(pickle.loads(pickle.dumps(dataset)), toy["dev"])
    assert same_audio(Dataset(as_arguments({"a": dataset})[0].removeprefix("--a=")), toy["dev"])


@pytest.mark.parametrize("kind", ["signed", "s3"])
def test_passing_faults_are_retried_and_lasting_ones_named(server, toy, kind):
    server.faults = [503, "cut", None, 500, "cut", 429]
    dataset = Dataset(address(server, kind))
    assert same_audio(dataset, toy["dev"])
    server.faults, server.requests = [503] * 99, []
    with pytest.raises(EarmarkError, match=r"dev/shard-000000\.tar: .*503"):
        dataset.clip(0)
    assert len(server.requests) == fetching.ATTEMPTS


@pytest.mark.parametrize("kind", ["signed", "s3"])
@pytest.mark.parametrize("damage", ["last clip cut", "last clip gone", "bit flipped", "deleted"])
def test_a_damaged_shard_is_named(server, kind, damage):
    dataset, shard = Dataset(address(server, kind)), server.root / "data/dev/shard-000000.tar"
    offset, held = dataset.index["offset"][-1], bytearray(shard.read_bytes())
    held[offset + 50] ^= 1
    shard.write_bytes(held[: {"last clip cut": offset + 9, "last clip gone": offset}.get(damage)])
    if damage == "deleted":
        shard.unlink()
    server.requests = []
    with pytest.raises(EarmarkError, match=r"dev/shard-000000\.tar: .*(truncated or corrupt|404)"):
        dataset.clip(8)
    assert len(server.requests) == 1


def test_a_server_without_ranges_sends_each_shard_once(server, toy):
    server.ranges = False
    assert same_audio(Dataset(address(server)), toy["dev"])
    assert server.requests == ["/data/dev/index.parquet", "/data/dev/shard-000000.tar"]


@pytest.mark.parametrize("kind", ["signed", "login"])
def test_no_secret_is_shown_or_stored(server, kind, toy, make_bundle, cli, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    bundle, url, out = make_bundle(calibrated=False), address(server, kind), tmp_path / "out"
    server.faults = [503]
    runs = [
        cli("calibrate", bundle.path, url),
        cli("score", bundle.path, url, "--out", out / "s.csv"),
        cli("inspect", url, "--json"),
        cli("dataset", "filter", url, "--where", "label=spoof", "--out", out / "view"),
        cli("score", bundle.path, address(server, kind, "absent"), "--out", out / "t.csv"),
        cli("score", bundle.path, toy["dev"].path, "--out", url),
        cli("detect", bundle.path, url),
        cli("prepare", "folder", url, "--out", out / "p"),
    ]
    assert [run[0] for run in runs] == [0, 0, 0, 0, 1, 1, 1, 1]
    server.faults = [400]
    with pytest.raises(EarmarkError) as failure:
        Dataset(url)
    files = [path for top in (out, bundle.path) for path in top.rglob("*") if path.is_file()]
    shown = [runs, caplog.text, traceback.format_exception(failure.value), vars(Dataset(url))]
    shown += [path.read_bytes() for path in files] + pl.read_parquet(out / "view/*").rows()
    assert SECRET not in repr(shown)
    table = pl.read_csv(out / "s.csv")
    assert table["source"][0] == f"http://{server.host}/data/dev"
    assert table["score"].equals(earmark.score(bundle, toy["dev"])["score"])


def test_stored_addresses_are_contacted_only_if_the_user_names_them(
    server, toy, make_bundle, tmp_path, monkeypatch
):
    view = datasets.filter(address(server), tmp_path / "view", "duration>0")
    table = earmark.score(make_bundle(), address(server))
    urls._given.clear()  # as in a new process
    server.requests = []
    earmark.evaluate(table, report=tmp_path / "report.html")
    for allowed in ("", address(server, name="de"), address(server, name="train")):
        monkeypatch.setenv("EARMARK_REMOTES", allowed)
        with pytest.raises(EarmarkError, match="EARMARK_REMOTES"):
            Dataset(view.path)
    assert server.requests == []
    monkeypatch.setenv("EARMARK_REMOTES", address(server, name=""))
    assert same_audio(Dataset(view.path), toy["dev"])


@pytest.mark.parametrize("kind", ["signed", "s3"])
def test_a_served_view_reads_its_own_server_and_never_the_disk(server, toy, kind):
    datasets.filter(server.root / "data/dev", server.root / "data/view", "duration>0")
    assert same_audio(Dataset(address(server, kind, "view")), toy["dev"])
    index = server.root / "data/view/index.parquet"
    homes = f'{{"x": ["{toy["dev"].path}"]}}'
    pl.read_parquet(index).with_columns(home=pl.lit("x")).write_parquet(
        index, metadata={"earmark.dataset": "2", "earmark.homes": homes}
    )
    with pytest.raises(EarmarkError, match="404"):
        Dataset(address(server, kind, "view"))


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("https://u:p@h:8/a/b?x=1&y=2#z", "https://h:8/a/b"),
        ("HTTP://token@h?x=1", "HTTP://h"),
        ("https://h:8/a@b", "https://h:8/a@b"),
        ("s3://KEY:se/cr+et@bucket/a", "s3://bucket/a"),
        ("https://u:p@s?s#@h/a", "https://h/a"),
        (Path("https://u:p@h/a?x=1"), "https://h/a"),
        ("--a='https://h/a?x=1' and \"http://h/?y\".", "--a='https://h/a' and \"http://h/\"."),
        ({"a": [1, None, "abfs://h/a?x"]}, {"a": [1, None, "abfs://h/a"]}),
        ("what? a@b.c opus:bitrate=12k", "what? a@b.c opus:bitrate=12k"),
    ],
)
def test_redact(given, shown):
    assert redact(given) == shown


@pytest.mark.parametrize(
    "url", ["ftp://127.0.0.1/a?{}", "s3://k:{}@b/a", "s3://b/a?{}", "http://u:{}/x@127.0.0.1/a"]
)
def test_unusable_addresses_are_refused_without_their_secrets(server, url):
    with pytest.raises(EarmarkError, match="URL") as failure:
        Dataset(url.format(SECRET))
    assert SECRET not in str(failure.value)
