"""The recipes, trainer settings and studies that come with Earmark, by name."""

from pathlib import Path
from typing import Literal

from earmark_core.errors import EarmarkError

Kind = Literal["recipe", "trainer", "study"]

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds the configs inside this package; a checkout holds them at its root.
CONFIGS = (_PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parents[1]) / "configs"


def shipped_names(*kinds: Kind) -> list[str]:
    return sorted(
        path.relative_to(CONFIGS).with_suffix("").as_posix()
        for path in CONFIGS.glob("*/*.yaml")
        if _kind_of(path) in kinds
    )


def _kind_of(path: Path) -> Kind:
    if path.parent.name == "trainer":
        return "trainer"
    return "study" if b"\nstudy:" in b"\n" + path.read_bytes() else "recipe"


def find_config(name: str | Path, *kinds: Kind) -> Path:
    """The user's own file, or a shipped one named as in `probe/frame`."""
    if Path(name).is_file():
        return Path(name)
    if str(name) in (names := shipped_names(*kinds)):
        return CONFIGS / f"{name}.yaml"
    raise EarmarkError(f"{name} is neither a file nor a {kinds[0]}: {', '.join(names)}")
