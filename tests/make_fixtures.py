"""Remake the stored sample of each format that has not been released.

    python -m tests.make_fixtures

A sample of a released format is never replaced: add its name to RELEASED at the release.
"""

import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cattree.storage.formats import FORMAT as MODEL_FORMAT
from cattree_service import tables
from cattree_service.store.migrations import REVISIONS
from cattree_service.tables import stored
from tests.data.test_datasets import EVERY_FORM, FIXTURES, PARQUET
from tests.engine import make_stored_models
from tests.service import make_installation

RELEASED = {"model 1", "model 2", "dataset 1", "dataset 2", "database 0001", "database 0002"}


def make_dataset():
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(pa.table(EVERY_FORM), source := Path(folder, "rows.parquet"))
        path = FIXTURES / f"dataset-format-{stored.FORMAT.current}.zip"
        tables.convert(source, path, content_type=PARQUET, max_columns=20)


MAKERS = {
    f"model {MODEL_FORMAT}": make_stored_models.main,
    f"dataset {stored.FORMAT.current}": make_dataset,
    # It holds a queued job, a queued batch and an export, as this release writes them.
    f"database {REVISIONS[-1]}": make_installation.main,
}

if __name__ == "__main__":
    for name, make in MAKERS.items():
        if name not in RELEASED:
            make()
        print(f"{name}: {'released, and kept' if name in RELEASED else 'made'}")
