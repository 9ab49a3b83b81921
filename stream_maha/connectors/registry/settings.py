"""The config's `registry` section. Importing it does not need the `registry` extra."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from stream_maha.connectors.kafka.settings import Section


class RegistrySettings(Section):
    url: str  # several, separated by commas, are tried in turn
    username: str | None = None
    password: SecretStr | None = None
    password_file: Path | None = None
    ca_file: Path | None = None  # None: the public authorities
    cert_file: Path | None = None
    key_file: Path | None = None
    timeout: float = Field(5, gt=0)  # seconds, for each request
    client: dict[str, Any] = Field({}, repr=False)  # passed to Confluent's client; may hold a token

    @field_validator("url")
    @classmethod
    def _is_plain(cls, url: str) -> str:
        if not all(re.fullmatch(r"https?://[^\s@?]+", each.strip()) for each in url.split(",")):
            raise ValueError("use http(s)://host:port, and give credentials as username and password")
        return url

    @model_validator(mode="after")
    def _has_credentials(self) -> Self:
        if bool(self.username) != bool(self.password or self.password_file):
            raise ValueError("username goes with password_file or STREAM_MAHA_REGISTRY__PASSWORD: give both")
        return self
