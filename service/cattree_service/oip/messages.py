"""The protocol's requests and answers."""

from collections import Counter
from typing import Annotated, Any, Literal, NotRequired, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_validator
from typing_extensions import TypedDict

from cattree.params import CounterMode, Label
from cattree_service.bodies.fields import IntervalLevel, Threshold

# fmt: off
Datatype = Literal[
    "BOOL", "BYTES", "FP16", "FP32", "FP64",
    "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64",
]
# fmt: on
OutputName = Literal["predictions", "probabilities", "quantiles", "intervals"]


class _Message(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class InputParameters(_Message):
    binary_data_size: NonNegativeInt | None = None
    content_type: str | None = Field(None, description="Sent by MLServer's clients. No effect.")


class InputTensor(_Message):
    """One column."""

    name: str
    shape: Annotated[list[NonNegativeInt], Field(min_length=1, description="[n] or [n, 1].")]
    datatype: Datatype
    parameters: InputParameters = Field(default_factory=lambda: InputParameters.model_validate({}))
    data: list[Any] | None = None

    @property
    def rows(self) -> int:
        return self.shape[0]

    @model_validator(mode="after")
    def _is_one_column(self) -> Self:
        if self.shape[1:] not in ([], [1]):
            raise ValueError("send one input for each column, shaped [n] or [n, 1]")
        if (self.data is None) == (self.parameters.binary_data_size is None):
            raise ValueError("an input needs either data or the parameter binary_data_size")
        return self


class OutputParameters(_Message):
    binary_data: bool | None = None


class RequestedOutput(_Message):
    name: OutputName
    parameters: OutputParameters = Field(default_factory=OutputParameters)


class InferParameters(_Message):
    counter_mode: CounterMode | None = None
    threshold: Threshold | None = None
    interval: IntervalLevel | None = Field(None, description="Adds the output `intervals`.")
    strict: bool = False
    missing_value: Label | None = Field(
        None, description="Read this as missing. tritonclient writes a null as the text None."
    )
    binary_data_output: bool = False
    content_type: str | None = Field(None, description="Sent by MLServer's clients. No effect.")
    priority: int | None = Field(None, description="A hint to Triton's scheduler. No effect.")
    timeout: int | None = Field(None, description="A hint to Triton's scheduler. No effect.")


class InferRequest(_Message):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"inputs": [{"name": "plan", "shape": [1], "datatype": "BYTES", "data": ["pro"]}]}
            ]
        }
    )

    id: str | None = None
    model_name: str | None = Field(None, description="Sent by KServe's client. The path decides.")
    parameters: InferParameters = Field(default_factory=lambda: InferParameters.model_validate({}))
    inputs: Annotated[list[InputTensor], Field(min_length=1)]
    outputs: Annotated[list[RequestedOutput], Field(max_length=3)] | None = None

    @model_validator(mode="after")
    def _inputs_form_a_table(self) -> Self:
        name, count = Counter(tensor.name for tensor in self.inputs).most_common(1)[0]
        if count > 1:
            raise ValueError(f"input {name!r} is given {count} times")
        first = self.inputs[0]
        for tensor in self.inputs:
            if tensor.rows != first.rows:
                raise ValueError(
                    f"input {tensor.name!r} has {tensor.rows} rows, and {first.name!r} {first.rows}"
                )
        return self


class TensorMetadata(TypedDict):
    name: str
    datatype: Datatype
    shape: list[int]


class OutputTensor(TensorMetadata):
    data: NotRequired[list[Label]]
    parameters: NotRequired[dict[str, int]]


class InferAnswer(TypedDict):
    """A parameter cannot be a list, so `classes` and `warnings` are JSON inside text.

    So is `threshold`, if the request or its alias has one.
    """

    model_name: str
    model_version: str
    id: str
    parameters: dict[str, str]
    outputs: list[OutputTensor]


class InferenceError(TypedDict):
    error: str


class ModelMetadata(TypedDict):
    """`versions` starts with the one described. `parameters` has its `counter_mode`, and as JSON
    inside text its columns' `types`, its `classes`, and any `threshold` of its alias.
    """

    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]
    parameters: dict[str, str]


class ServerMetadata(TypedDict):
    name: str
    version: str
    extensions: list[str]


class ServerLive(TypedDict):
    live: bool


class ServerReady(TypedDict):
    ready: bool


class ModelReady(TypedDict):
    name: str
    ready: bool
