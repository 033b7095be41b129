"""Certificates and key stores, made with the tools that users make them with."""

from dataclasses import dataclass
from pathlib import Path

from . import tools
from .mysql import HOST

STORE_PASSWORD = "store-secret"
AUTHORITY = "basicConstraints=critical,CA:TRUE"
THIS_HOST = f"subjectAltName=IP:{HOST}"


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path


def issue(
    folder: Path, name: str, issuer: Identity | None, extension: str = "", days: int = 2
) -> Identity:
    """Without an issuer it signs itself. Without an extension it's of X.509 version 1."""
    made = Identity(folder / f"{name}.pem", folder / f"{name}.key")
    request, extensions = folder / f"{name}.csr", folder / f"{name}.ext"
    options = f"-newkey rsa:2048 -nodes -subj /CN={name}"
    _openssl(f"req {options}", "-keyout", made.key, "-out", request)
    signing: list[str | Path] = (
        ["-CA", issuer.certificate, "-CAkey", issuer.key] if issuer else ["-key", made.key]
    )
    if extension:
        extensions.write_text(extension)
        signing += ["-extfile", extensions]
    _openssl(f"x509 -req -days {days}", "-in", request, "-out", made.certificate, *signing)
    return made


def rewrite_key_as_pkcs1(identity: Identity) -> None:
    """MySQL 5.7 reads no other form."""
    _openssl("rsa -traditional", "-in", identity.key, "-out", identity.key)


def joined(path: Path, *parts: Path) -> Path:
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def trust_store(path: Path, kind: str, authority: Identity) -> Path:
    """`kind` is JKS or PKCS12."""
    _keytool(
        f"-importcert -alias ca -storetype {kind} -storepass {STORE_PASSWORD}",
        *("-file", authority.certificate, "-keystore", path),
    )
    return path


def pkcs12_key_store(path: Path, identity: Identity, *, old_ciphers: bool = False) -> Path:
    """The old ciphers are those of Java 8 and OpenSSL 1."""
    _openssl(
        f"pkcs12 -export -name client -passout pass:{STORE_PASSWORD}{' -legacy' * old_ciphers}",
        *("-in", identity.certificate, "-inkey", identity.key, "-out", path),
    )
    return path


def jks_key_store(path: Path, pkcs12: Path) -> Path:
    _keytool(
        "-importkeystore -srcstoretype PKCS12 -deststoretype JKS"
        f" -srcstorepass {STORE_PASSWORD} -deststorepass {STORE_PASSWORD}",
        *("-srckeystore", pkcs12, "-destkeystore", path),
    )
    return path


def _openssl(words: str, *more: str | Path) -> None:
    tools.run_quietly("openssl", *words.split(), *more)


def _keytool(words: str, *more: str | Path) -> None:
    tools.run_quietly(tools.java("keytool"), *words.split(), "-noprompt", *more)
