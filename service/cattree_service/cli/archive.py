"""An exported version: a zip file of the model and a manifest that holds its checksum."""

import hashlib
import zipfile
import zlib
from pathlib import Path

from pydantic import BaseModel, ValidationError

from cattree_service.problems import SetupError

FORMAT = 1
MANIFEST_FILE = "manifest.json"
MODEL_FILE = "model.joblib"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValidationError)


class _Stamp(BaseModel):
    format: int


class Manifest(_Stamp):
    model: str
    version: int
    sha256: str


def write(path: Path, model: str, version: int, content: bytes) -> None:
    sha256 = hashlib.sha256(content).hexdigest()
    manifest = Manifest(format=FORMAT, model=model, version=version, sha256=sha256)
    with path.open("wb") as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MANIFEST_FILE, manifest.model_dump_json(indent=2))
        archive.writestr(MODEL_FILE, content)


def read(path: Path) -> tuple[Manifest, bytes]:
    """The manifest, and the model file's bytes once they have matched its checksum."""
    try:
        with zipfile.ZipFile(path) as archive:
            text = archive.read(MANIFEST_FILE)
            if (found := _Stamp.model_validate_json(text).format) > FORMAT:
                raise SetupError(f"{path} has format {found}, from a later release of cattree.")
            manifest = Manifest.model_validate_json(text)
            content = archive.read(MODEL_FILE)
    except _DAMAGE:
        raise SetupError(f"{path} is damaged, or was not written by cattree export.") from None
    if hashlib.sha256(content).hexdigest() != manifest.sha256:
        raise SetupError(f"The model in {path} does not match its SHA-256. Export it again.")
    return manifest, content
