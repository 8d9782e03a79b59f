"""An exported version: a zip file of the model and a manifest that holds its checksum."""

import hashlib
import zipfile
import zlib
from io import BytesIO
from pathlib import Path

from pydantic import BaseModel, Field, PositiveInt, ValidationError

from cattree_service.bodies.fields import Threshold
from cattree_service.formats import Format
from cattree_service.problems import SetupError
from cattree_service.provenance import Metadata, Source

FORMAT = Format[dict[str, bytes]]("The archive")  # Its upgrades take the files by name.
MANIFEST_FILE = "manifest.json"
MODEL_FILE = "model.joblib"
_ZIP_SIGNATURE = b"PK"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValidationError)


class _Stamp(BaseModel):
    format: PositiveInt


class Manifest(_Stamp):
    """Release 0.1.0 writes no field after `sha256`, and ignores them."""

    model: str
    version: int
    sha256: str
    metadata: Metadata = Field(default_factory=dict)
    source: Source | None = None
    threshold: Threshold | None = None
    """That of the alias through which the version was exported."""


def write(path: Path, manifest: Manifest, content: bytes) -> None:
    with path.open("wb") as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MANIFEST_FILE, manifest.model_dump_json(indent=2))
        archive.writestr(MODEL_FILE, content)


def read(path: Path) -> tuple[Manifest, bytes]:
    """The manifest, and the model file's bytes once they have matched its checksum.

    A file that is no archive is taken for a model file, which is named after itself.
    """
    content = path.read_bytes()
    if not content.startswith(_ZIP_SIGNATURE):
        sha256 = hashlib.sha256(content).hexdigest()
        return Manifest(format=FORMAT.current, model=path.stem, version=1, sha256=sha256), content
    try:
        with zipfile.ZipFile(BytesIO(content)) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        files = FORMAT.upgrade(files, _Stamp.model_validate_json(files[MANIFEST_FILE]).format)
        manifest, content = Manifest.model_validate_json(files[MANIFEST_FILE]), files[MODEL_FILE]
    except _DAMAGE:
        raise SetupError(f"{path} is damaged, or was not written by cattree export.") from None
    if hashlib.sha256(content).hexdigest() != manifest.sha256:
        raise SetupError(f"The model in {path} does not match its SHA-256. Export it again.")
    return manifest, content
