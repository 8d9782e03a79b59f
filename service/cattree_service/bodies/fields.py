"""The types of fields that several requests share."""

from typing import Annotated, Any

from pydantic import Field, PlainValidator, WithJsonSchema

from cattree.params import WHOLE

EXAMPLE_ID = "7b1e4c2a9f0d4e6b8a3c5d7e9f1a2b3c"
MODEL_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
ALIAS_PATTERN = r"[a-z][a-z0-9_-]{0,63}"


def _any_list(value: Any) -> Any:
    """Validating each row here would cost more than predicting it, and the engine reads them."""
    if not isinstance(value, list):
        raise ValueError("must be a list of objects, one for each row")
    return value


ModelName = Annotated[str, Field(pattern=MODEL_NAME_PATTERN, examples=["churn"])]
AliasName = Annotated[str, Field(pattern=f"^{ALIAS_PATTERN}$", examples=["production"])]
Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$", examples=[EXAMPLE_ID])]
VersionNumber = Annotated[int, Field(ge=0, le=2**53), WHOLE]
VersionText = Annotated[
    str,
    Field(
        pattern=f"^([0-9]{{1,16}}|{ALIAS_PATTERN})$",
        description="A number, an alias or `latest`.",
        examples=["latest"],
    ),
]
Rows = Annotated[
    list[dict[str, Any]],
    PlainValidator(_any_list),
    WithJsonSchema({"type": "array", "items": {"type": "object", "additionalProperties": True}}),
]
Threshold = Annotated[float, Field(ge=0, le=1)]
IntervalLevel = Annotated[float, Field(gt=0, lt=1)]
