"""S3-compatible storage on loopback, served by SeaweedFS."""

import json
import signal
import tempfile
import uuid
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import obstore.exceptions
import obstore.store

from tests.support.programs import find_program, free_ports, running
from tests.support.server import wait_until

BUCKET = "s3://cattree"
KEYS = {"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "test-secret"}
# Access keys, all with the secret above, and what SeaweedFS lets each of them do.
RIGHTS = {
    KEYS["AWS_ACCESS_KEY_ID"]: ["Admin"],
    "user": ["Read", "Write", "List"],
    "reader": ["Read", "List"],
    "no-listing": ["Read", "Write"],
}
PORT_OPTIONS = [
    f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
]


class S3:
    def __init__(self, process, ports):
        self.process = process
        self.ports = ports
        self.endpoint = f"http://127.0.0.1:{ports['s3.port']}"

    def create_folder(self):
        """The environment that points cattree at a new, empty folder of the bucket."""
        wait_until(self._accepts_writes)
        return KEYS | {
            "CATTREE_STORAGE_URL": f"{BUCKET}/{uuid.uuid4().hex}",
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": "us-east-1",
        }

    def open(self, url):
        return obstore.store.S3Store.from_url(
            url,
            endpoint=self.endpoint,
            region="us-east-1",
            access_key_id=KEYS["AWS_ACCESS_KEY_ID"],
            secret_access_key=KEYS["AWS_SECRET_ACCESS_KEY"],
            client_options={"allow_http": True},
            retry_config={"max_retries": 0, "retry_timeout": timedelta(seconds=1)},
        )

    @contextmanager
    def frozen(self):
        """Connections are accepted and never answered."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def _accepts_writes(self):
        # SeaweedFS makes a bucket when its administrator first writes to it.
        with suppress(obstore.exceptions.BaseError, FileNotFoundError):
            store = self.open(BUCKET)
            for _ in range(2):  # In its first 15 seconds it takes one write and holds the next.
                store.put("probe", b"probe")
            store.delete("probe")
            return True
        return False


def _identity(key):
    credentials = [{"accessKey": key, "secretKey": KEYS["AWS_SECRET_ACCESS_KEY"]}]
    return {"name": key, "credentials": credentials, "actions": RIGHTS[key]}


@contextmanager
def running_s3():
    weed = find_program("weed")
    ports = dict(zip(PORT_OPTIONS, free_ports(len(PORT_OPTIONS)), strict=True))
    with tempfile.TemporaryDirectory(prefix="cattree-s3-") as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": list(map(_identity, RIGHTS))}))
        command = [
            *(weed, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"),
            "-master.peers=none",  # A lone master then holds no election, which takes seconds.
            *("-master.telemetry=false", "-s3.port.iceberg=0", "-s3.config=s3.json"),
            *("-master.volumeSizeLimitMB=16", "-volume.max=1000", "-volume.minFreeSpace=0"),
            *(f"-{option}={port}" for option, port in ports.items()),
        ]
        with running(command, Path(folder, "log"), cwd=folder) as process:
            yield S3(process, ports)
