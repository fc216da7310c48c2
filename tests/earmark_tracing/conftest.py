import pytest

from tests.earmark_tracing.toys import write_speech


@pytest.fixture(scope="session")
def speech(tmp_path_factory):
    return write_speech(tmp_path_factory.mktemp("speech") / "corpus")


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Takes what `Whistler` has logged: target, prompt, the prompt's samples, and process."""
    path = tmp_path / "calls.txt"
    monkeypatch.setenv("CALLS", str(path))

    def take():
        lines = path.read_text().splitlines() if path.exists() else []
        path.unlink(missing_ok=True)
        return [line.split() for line in lines]

    return take
