"""A PostgreSQL server of the tests' own, which they may stop and start."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.programs import find_program, free_ports

DEBIAN_FOLDERS = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)


class Postgres:
    def __init__(self, folder, primary=None):
        self.programs = Path(find_program("pg_ctl", *DEBIAN_FOLDERS)).parent
        self.folder = folder
        (self.port,) = free_ports(1)
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(folder, self.user)
        if primary:
            source = f"--dbname={primary._url('postgres')}"
            self._run("pg_basebackup", source, "--write-recovery-conf", "-c", "fast", "--no-sync")
        else:
            self._run(
                "initdb", "--username=cattree", "--auth=trust", "--encoding=UTF8", "--no-sync"
            )

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -F -N 300"
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def promote(self):
        self._run("pg_ctl", "promote", "--wait")

    def create_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://cattree@127.0.0.1:{self.port}/{database}"

    def _run(self, program, *arguments):
        subprocess.run(
            [self.programs / program, *arguments, "--pgdata=data"],
            cwd=self.folder,
            user=self.user,
            env=os.environ | {"LC_ALL": "C"},
            stdout=subprocess.DEVNULL,
            check=True,
        )


@contextmanager
def running_postgres(primary=None):
    """With `primary`, a standby of that server."""
    # Not under pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="cattree-postgres-") as folder:
        postgres = Postgres(Path(folder), primary)
        postgres.start()
        try:
            yield postgres
        finally:
            postgres.stop()
