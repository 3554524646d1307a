"""Connection settings for brokers and servers, and their credentials."""

import os
import re
import ssl
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from loadveil.errors import InputError, require_extra
from loadveil.formats.text import read_text
from loadveil.outputs import parse_path
from loadveil.settings import Settings


def _resolve_config_path(path: Path, info: ValidationInfo) -> Path:
    directory: Path = (info.context or {}).get("directory", Path())
    return directory / parse_path(path)


ConfigPath = Annotated[Path, AfterValidator(_resolve_config_path)]
"""A path that is relative to the config file's directory, wherever the service was started."""


def require_pattern(pattern: str, hint: str) -> AfterValidator:
    """A check of text whose message says what to write, in place of showing the pattern."""

    def validate(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(hint)
        return text

    return AfterValidator(validate)


TopicLevel = Annotated[
    str, require_pattern(r"[A-Za-z0-9_-]{1,64}", "use only letters, digits, - and _")
]
_HOST = r"[\w:-]{1,63}(\.[\w-]{1,63})*\.?"


class _ClosingSocket(ssl.SSLSocket):
    """Closes itself when the handshake fails, which paho-mqtt leaves to the garbage collector."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError:
            self.close()
            raise


class Server(Settings):
    """A host, with or without TLS."""

    host: Annotated[str, require_pattern(_HOST, "give a name or an address, with no :// or path")]
    """The server's name or address."""
    port: int | None = Field(None, ge=1, le=65535)
    """The default is the protocol's usual port."""
    tls: bool = False
    """Encrypt the connection, and verify the server's certificate."""
    ca_file: ConfigPath | None = None
    """Trust only this certificate or authority, in place of the system's."""
    check_hostname: bool = True
    """False accepts the certificate in ca_file under any name, as a self-signed one may need."""

    @model_validator(mode="before")
    @classmethod
    def _reject_inline_secrets(cls, fields: Any) -> Any:
        for name in ("password", "token"):
            if isinstance(fields, dict) and name in fields:
                raise ValueError(f"keep the {name} out of this file: use {name}_env or {name}_file")
        return fields

    @model_validator(mode="after")
    def _validate_tls(self) -> Self:
        if self.host.count(":") == 1:
            raise ValueError("give the port as port = ..., not as part of host")
        if self.ca_file and not self.tls:
            raise ValueError("ca_file has no effect without tls = true")
        if not self.check_hostname and not self.ca_file:
            raise ValueError("check_hostname = false needs ca_file, or any server would pass")
        return self

    def create_tls_context(self) -> ssl.SSLContext | None:
        if not self.tls:
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError:
            raise InputError(f"{self.ca_file} cannot be read as a PEM certificate") from None
        context.check_hostname, context.sslsocket_class = self.check_hostname, _ClosingSocket
        if self.ca_file:
            # A pinned certificate is trusted as it is, though self-signed ones are seldom strict.
            context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        return context


class Broker(Server):
    """An MQTT broker."""

    login_hint: ClassVar[str] = "check username and password"

    username: str | None = None
    """The default with a password is "loadveil"."""
    password_env: str | None = None
    """The environment variable that holds the password."""
    password_file: ConfigPath | None = None
    """A file that holds the password."""

    def load_password(self) -> str | None:
        return load_secret("password", self.password_env, self.password_file)


def load_secret(name: str, variable: str | None, path: Path | None) -> str | None:
    """The secret in the file, or else in the environment variable; None if neither is named."""
    if path:
        text = read_text(path).strip()
        source = str(path)
    elif variable:
        # The name is not repeated: a user may have put the secret itself in its place.
        text = os.environ.get(variable, "")
        source = f"the environment variable that {name}_env names"
    else:
        return None
    if not text:
        raise InputError(f"{source} holds no {name}: put it there")
    return text


def require_drivers() -> None:
    require_extra("live", "a real connection", "paho", "websockets")


def describe_connection_error(error: BaseException | None, what: str) -> str:
    """Why a connection failed, and what to try."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the certificate of {what} is not trusted ({error.verify_message}): check ca_file"
    return f"cannot reach {what}: check host, port and tls"
