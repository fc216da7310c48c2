"""Install Earmark as a user would, outside the checkout, and run the main commands there.

The new environment borrows this one's libraries, so that torch is not installed again.
"""

import argparse
import ast
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
import venv
from collections.abc import Iterator
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
INSTALLED_AS = {"packages": "", "apps": "", "configs": "earmark_core/configs"}
COMMANDS = (
    "prepare table {site}/earmark_data/starter/clips.csv --out data",
    "fit --config probe/starter --model.encoder team.encoders.Bands --model.head.channels 8"
    " --trainer.max_epochs 1 --trainer.enable_progress_bar false"
    " --data.train data/train --data.dev data/dev --out run",
    "score run/model data/eval --out scores.parquet",
    "eval scores.parquet --report report.html",
    "audit run/model --data data/eval --clips 20 --only trimmed --out audit",
)


def run(*words: str | Path, cwd: Path) -> None:
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables["EARMARK_CACHE"] = str(cwd / "cache")
    if subprocess.run(words, cwd=cwd, env=variables).returncode:
        raise SystemExit(f"failed: {shlex.join(map(str, words))}")


def install(folder: Path, installer: str, *sources: str | Path) -> Path:
    """Make the environment `folder/venv`, and return its site-packages."""
    home = folder / "venv"
    venv.create(home, symlinks=True)
    tool = {
        "uv": [*UV, "pip", "install", f"--python={home}"],
        "pip": [sys.executable, "-m", "pip", f"--python={home}", "install", "--quiet"],
    }[installer]
    run(*tool, "--no-deps", *sources, cwd=folder)
    (site,) = home.glob("lib/python*/site-packages")
    # Python reads no .pth file in a folder that is added this way, so the checkout stays hidden.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return site


def missing_files(site: Path) -> Iterator[str]:
    for source, target in INSTALLED_AS.items():
        for path in (ROOT / source).rglob("*"):
            installed = site / target / path.relative_to(ROOT / source)
            if "__pycache__" not in path.parts and path.is_file() and not installed.is_file():
                yield f"{path.relative_to(ROOT)} is not installed"


def undeclared_imports(site: Path) -> Iterator[str]:
    """Running cannot find these, since the borrowed libraries include the developers' own."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    needs = project["dependencies"] + [n for name in extras if name != "dev" for n in extras[name]]
    declared = {re.split(r"[^\w-]", need)[0] for need in needs}
    known = {*sys.stdlib_module_names, *(package.name for package in site.glob("earmark*"))}
    for module, providers in packages_distributions().items():
        if declared & {name.lower().replace("_", "-") for name in providers}:
            known.add(module)
    for path in site.glob("earmark*/**/*.py"):
        for module in sorted(set(imported(path)) - known):
            yield f"{path.relative_to(site)} imports {module}, which is no declared dependency"


def imported(path: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def check(folder: Path, installer: str, source: str | Path | None) -> None:
    if source is None:
        run(*UV, "build", ROOT, "--out-dir", folder, cwd=folder)  # by way of the source archive
        (source,) = folder.glob("*.whl")
    site = install(folder, installer, source, ROOT / "examples/team_extension")
    if faults := [*missing_files(site), *undeclared_imports(site)]:
        raise SystemExit("\n".join(faults))
    where = f"import earmark; assert earmark.__file__.startswith({str(site)!r}), earmark.__file__"
    run(folder / "venv/bin/python", "-c", where, cwd=folder)
    for command in COMMANDS:
        words = [word.format(site=site) for word in command.split()]
        print("$ earmark", *words, flush=True)
        run(folder / "venv/bin/earmark", *words, cwd=folder)
    for report in ("report.html", "audit/report.html"):
        if "EER" not in (folder / report).read_text():
            raise SystemExit(f"{report} has no EER")
    print("The installed Earmark works.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--installer", choices=["uv", "pip"], default="uv")
    parser.add_argument("--source", help="a URL, as git+file:///earmark; default: build a wheel")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        check(Path(folder).resolve(), options.installer, options.source)


if __name__ == "__main__":
    main()
