"""Released checkpoints, by the name that `earmark import` takes."""

from pathlib import Path

from earmark_core.errors import EarmarkError
from earmark_core.files import check_new_folder, file_digest
from earmark_models import rawnet2
from earmark_models.aasist import released as aasist
from earmark_models.bundle import Bundle
from earmark_models.clap import msclap
from earmark_models.provenance import DataSeen
from earmark_models.quality import released as quality
from earmark_models.tts import released as tts
from earmark_models.weights import load_strictly, uninitialised
from earmark_models.xlsr import released as xlsr

IMPORTERS = {
    **aasist.IMPORTERS,
    **rawnet2.IMPORTERS,
    **msclap.IMPORTERS,
    **xlsr.IMPORTERS,
    **tts.IMPORTERS,
    **quality.IMPORTERS,
}


def import_checkpoint(architecture: str, checkpoint: Path, out: Path, **files: Path) -> Bundle:
    """`files` are further parts of the release, such as `vocabulary`."""
    importer = IMPORTERS.get(architecture.casefold())
    if importer is None:
        raise EarmarkError(f"unknown architecture {architecture!r}; use {', '.join(IMPORTERS)}")
    if unused := [name for name in files if name not in importer.files]:
        raise EarmarkError(f"{architecture} takes no --{unused[0]}")
    check_new_folder(out)
    state = importer.read(checkpoint)
    given = {name: files.get(name) for name in importer.files}
    arguments = importer.arguments(checkpoint, **given) if importer.arguments else {}
    with uninitialised():
        model = importer.build(**arguments)
    load_strictly(model, importer.adapt(state), checkpoint)
    source = {
        "architecture": architecture,
        "file": checkpoint.name,
        "sha256": file_digest(checkpoint),
    }
    seen = [DataSeen(importer.corpus, "published recipe", list(importer.speakers))]
    return Bundle.create(out, model, {"imported": source}, seen if importer.corpus else [])
