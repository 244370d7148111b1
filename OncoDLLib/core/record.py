"""The base of all data that is read from, or stored as, a file."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


def problems_in(error: ValidationError) -> str:
    """Each wrong field and what is wrong with it, on one line."""
    return "; ".join(f"{'.'.join(map(str, one['loc'])) or 'the file'}: {one['msg']}" for one in error.errors())
