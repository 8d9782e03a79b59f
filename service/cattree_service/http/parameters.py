"""The parameters of a URL."""

from pydantic import BaseModel, ConfigDict, Field


class Parameters(BaseModel):
    """A URL's parameters. One that is misspelt is refused, as in a body."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class TreeChoice(Parameters):
    index: int = Field(0, ge=0, description="Which of a boosted model's trees.")
    node: int = Field(0, ge=0, description="Draw from this node down. Not for JSON.")
