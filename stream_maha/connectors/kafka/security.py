"""TLS and SASL in the form that kafka-python takes them."""

import json
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import urlopen

from kafka import errors
from kafka.net.sasl.oauth import AbstractTokenProvider
from pydantic import SecretStr

from stream_maha.connectors.kafka.settings import KafkaSettings, SaslSettings, TlsSettings
from stream_maha.errors import UserError


def security_config(settings: KafkaSettings) -> dict[str, Any]:
    """Reads the files anew for each client, so that a rotated secret is picked up."""
    config: dict[str, Any] = {"security_protocol": settings.protocol}
    if settings.protocol.endswith("SSL"):
        config["ssl_context"] = _tls_context(settings.tls or TlsSettings())
    if sasl := settings.sasl:
        config["sasl_mechanism"] = sasl.mechanism
        config["sasl_plain_username"] = sasl.username
        config["sasl_plain_password"] = _secret(sasl.password, sasl.password_file)
        config["sasl_oauth_token_provider"] = _Tokens(sasl)
    return config


def _tls_context(tls: TlsSettings) -> ssl.SSLContext:
    files = f"ca_file {tls.ca_file}"
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.cert_file:
            files = f"cert_file {tls.cert_file} with key_file {tls.key_file}"
            # An empty password, because with none OpenSSL asks the terminal.
            context.load_cert_chain(
                tls.cert_file, tls.key_file, _secret(tls.key_password, tls.key_password_file)
            )
    except OSError as error:
        raise UserError(
            f"kafka.tls: cannot load {files}: {error}. Give PEM files, and the password of an encrypted key."
        ) from error
    context.check_hostname = tls.check_hostname
    return context


def _secret(value: SecretStr | None, file: Path | None) -> str:
    if value or not file:
        return value.get_secret_value() if value else ""
    try:
        return file.read_text(encoding="utf-8").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", "it is not UTF-8")
        raise UserError(f"Cannot read the secret in {file}: {reason}. Check the file.") from None


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Asked at each connection and re-authentication."""

    def __init__(self, sasl: SaslSettings) -> None:
        self._sasl = sasl

    def token(self) -> str:
        sasl = self._sasl
        try:
            if not sasl.token_url:
                return _secret(None, sasl.token_file)
            form = {
                "grant_type": "client_credentials",
                "client_id": sasl.username,
                "client_secret": _secret(sasl.password, sasl.password_file),
                **({"scope": sasl.scope} if sasl.scope else {}),
            }
            with urlopen(sasl.token_url, urlencode(form).encode(), timeout=5) as response:
                return str(json.load(response)["access_token"])
        except (OSError, ValueError, KeyError) as error:
            raise errors.SaslAuthenticationFailedError(f"no access token: {error}") from None
