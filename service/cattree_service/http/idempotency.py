"""The header that makes a request for a job or a batch safe to repeat."""

import hashlib
from typing import Annotated

from fastapi import Header

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=255,
        description="A repeat with this key and the same body returns the same job or batch.",
    ),
]


def stored_key(key: str | None) -> str | None:
    """The store holds only the key's hash."""
    return hashlib.sha256(key.encode()).hexdigest() if key else None
