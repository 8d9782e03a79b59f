"""Every setting and limit. Each is read from the environment variable `CATTREE_<NAME>`."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any

import psutil
from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    IPvAnyNetwork,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from cattree.internal import Limits
from cattree_service.problems import SetupError

MIB = 2**20
_CGROUP_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_READ_ELSEWHERE = ("cache_dir", "url", "api_key", "test_data")
_FROM_KUBERNETES = re.compile(r"_(SERVICE_(HOST|PORT)|PORT_[0-9]|PORT=\w+://)")


def available_memory() -> int:
    """The container's memory limit in bytes, or the machine's memory if that is less."""
    sizes = [int(psutil.virtual_memory().total)]
    for path in _CGROUP_MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # No such file, or "max".
            sizes.append(int(Path(path).read_text()))
    return min(sizes)


def _share_of_memory(share: float) -> Any:
    return Field(default_factory=lambda: int(available_memory() * share))


def _split_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _whole_size(value: Any) -> Any:
    """pydantic stops at the first strange character, and would read "80%" as 80 bytes."""
    if isinstance(value, str) and not re.fullmatch(r"\s*[0-9]*\.?[0-9]+\s*[A-Za-z]*\s*", value):
        raise ValueError("must be a number of bytes, or a size such as 512MiB")
    return value


CommaList = Annotated[list[str], NoDecode, BeforeValidator(_split_commas)]
Size = Annotated[ByteSize, Field(gt=0), BeforeValidator(_whole_size)]


class Settings(BaseSettings):
    """Times are in seconds. Host and port are flags, as Kubernetes sets `CATTREE_PORT` itself."""

    model_config = SettingsConfigDict(
        env_prefix="CATTREE_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    data_dir: Path = Path("cattree-data")
    database_url: str | None = Field(default=None, repr=False)
    storage_url: str | None = Field(default=None, repr=False)
    store_timeout: PositiveFloat = 10
    model_cache_bytes: Size = _share_of_memory(1 / 4)

    live_drift: bool = True
    drift_retention: PositiveFloat = 30 * 24 * 3600

    api_keys: CommaList = Field(default_factory=list, repr=False)
    predict_keys: CommaList = Field(default_factory=list, repr=False)
    root_path: str = ""
    allowed_hosts: CommaList = Field(default_factory=list)
    trusted_proxies: Annotated[list[IPvAnyNetwork], NoDecode, BeforeValidator(_split_commas)] = (
        Field(default_factory=lambda: [ip_network("127.0.0.0/8"), ip_network("::1")])
    )
    access_log: bool = True
    max_wait: NonNegativeFloat = 600
    client_timeout: PositiveFloat = 30
    min_body_rate: Size = ByteSize(16 * 1024)

    max_train_bytes: Size = ByteSize(512 * MIB)
    max_dataset_bytes: Size = ByteSize(8192 * MIB)
    max_request_bytes: Size = ByteSize(64 * MIB)
    # Parsed JSON takes about ten times the size of its text.
    max_bytes_in_flight: Size = _share_of_memory(1 / 16)
    max_columns: PositiveInt = Limits.max_columns
    max_classes: PositiveInt = Limits.max_classes
    max_training_cells: PositiveInt = Limits.max_training_cells
    max_prediction_rows: PositiveInt = 200_000
    max_prediction_cells: PositiveInt = 20_000_000
    max_answer_numbers: PositiveInt = 10_000_000
    max_waiting_jobs: PositiveInt = 100
    heavy_processes: PositiveInt = 2
    max_waiting_heavy: PositiveInt = 4

    job_timeout: PositiveFloat = 3600
    job_memory: Size = _share_of_memory(0.8)
    job_attempts: PositiveInt = 5
    job_niceness: Annotated[int, Field(ge=0, le=19)] = 10
    job_retention: PositiveFloat = 30 * 24 * 3600
    batch_retention: PositiveFloat = 7 * 24 * 3600
    orphan_retention: PositiveFloat = 24 * 3600
    queue_poll_interval: Annotated[float, Field(ge=0.01)] | None = None
    worker_timeout: PositiveFloat = 10

    @field_validator("root_path")
    @classmethod
    def _one_leading_slash(cls, value: str) -> str:
        return f"/{value.strip('/')}".rstrip("/")

    @property
    def training_limits(self) -> Limits:
        return Limits(self.max_columns, self.max_classes, self.max_training_cells)


def load_settings() -> Settings:
    """Read the environment, and name each variable that is wrong without quoting its value."""
    try:
        return Settings()
    except ValidationError as error:
        faults = (f"CATTREE_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise SetupError("; ".join(faults) + ".") from None


def likely_mistakes(settings: Settings) -> Iterator[str]:
    """Variables that do nothing, though whoever set them must think that they do."""
    known = {f"CATTREE_{name.upper()}" for name in (*Settings.model_fields, *_READ_ELSEWHERE)}
    for name, value in sorted(os.environ.items()):
        is_ours = name.startswith("CATTREE_") and not _FROM_KUBERNETES.search(f"{name}={value}")
        if is_ours and name not in known:
            yield f"{name} is not a setting, so it is ignored"
    if os.environ.get("CATTREE_API_KEY") and not (settings.api_keys or settings.predict_keys):
        yield "The server is open: CATTREE_API_KEY is for clients, and it reads CATTREE_API_KEYS"
