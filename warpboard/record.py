"""The base of every record."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Frozen and strict about its keys. The string under a field is its documentation."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False
    )
