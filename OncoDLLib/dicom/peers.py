"""The other DICOM systems that a site talks to."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from OncoDLLib.core.record import Record


def _checked_ae_title(title: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title := title.strip()):
        raise ValueError("an AE title is 1 to 16 ASCII characters, with no backslash")
    return title


AeTitle = Annotated[str, AfterValidator(_checked_ae_title)]


class Tls(Record):
    ca_file: Path | None = None  # who must have signed the other side's certificate
    certificate: Path | None = None
    private_key: Path | None = None


class Destination(Record):
    ae_title: AeTitle
    host: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    port: int = Field(ge=1, le=65535)
    tls: Tls | None = None

    def __str__(self) -> str:
        return f"{self.ae_title} at {self.host}:{self.port}{' over TLS' * bool(self.tls)}"


class Rule(Record):
    modality: str
    description_contains: str = ""
    protocol: str = "hippocampus"


class ListenSettings(Record):
    address: str = "127.0.0.1"
    port: int = Field(default=11112, ge=0, le=65535)
    allowed_ae_titles: tuple[AeTitle, ...] = ()
    accept_any_ae_title: bool = False
    quiet_seconds: float = Field(default=30, ge=0)
    tls: Tls | None = None
    rules: tuple[Rule, ...] = (Rule(modality="CT"), Rule(modality="MR"))
