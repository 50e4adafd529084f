"""Certificates for loopback, and real servers that use them."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pymongo

from testbed import install
from testbed.endpoints import Document, Login
from testbed.process import HOST, free_port, run
from testbed.servers import Mongod, Postgres, RedisServer


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path
    both: Path
    """The two in one file, as MongoDB wants them."""
    authority: Path


class Authority:
    """A certificate authority. Its files, and those of what it issues, are in `folder`."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder = folder
        self.certificate, self._key = self._create(
            name, "basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"
        )

    def issue(self, name: str, *hosts: str) -> Identity:
        """A certificate with the subject `CN=name`, for those hosts."""
        names = ",".join(f"IP:{host}" if host == HOST else f"DNS:{host}" for host in hosts)
        certificate, key = self._create(
            name,
            "basicConstraints=CA:FALSE",
            *([f"subjectAltName={names}"] if hosts else []),
            signer=["-CA", self.certificate, "-CAkey", self._key],
        )
        both = self.folder / f"{name}.pem"
        both.write_text(certificate.read_text() + key.read_text())
        return Identity(certificate, key, both, self.certificate)

    def _create(
        self, name: str, *extensions: str, signer: Sequence[str | Path] = ()
    ) -> tuple[Path, Path]:
        certificate, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        run(
            *(install.program("openssl"), "req", "-x509", "-config", os.devnull, "-days", "2"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"),
            *("-subj", f"/CN={name}", "-out", certificate, "-keyout", key, *signer),
            *(word for extension in extensions for word in ("-addext", extension)),
        ).check()
        return certificate, key


def mongod_options(identity: Identity, mode: str) -> list[str]:
    files = [f"--tlsCertificateKeyFile={identity.both}", f"--tlsCAFile={identity.authority}"]
    return [f"--tlsMode={mode}", *files]


class TlsMongod(Mongod):
    """It takes TLS alone, from clients that have a certificate of its own authority."""

    def __init__(self, folder: Path, *, identity: Identity) -> None:
        super().__init__(folder, options=mongod_options(identity, "requireTLS"))
        self.identity = identity

    def client(self, **options: Any) -> pymongo.MongoClient[Document]:
        own = {"tlsCAFile": self.identity.authority, "tlsCertificateKeyFile": self.identity.both}
        return super().client(**{name: str(path) for name, path in own.items()}, **options)


def open_tls_port(server: RedisServer, identity: Identity) -> int:
    """A second port, for clients that have a certificate of the same authority."""
    port = free_port()
    server.cli(
        *("-e", "CONFIG", "SET", "tls-port", str(port)),
        *("tls-cert-file", str(identity.certificate), "tls-key-file", str(identity.key)),
        *("tls-ca-cert-file", str(identity.authority)),
    ).check()
    return port


class TlsPostgres(Postgres):
    """It offers TLS. The user `by_certificate` logs in with one, and `login` with its password."""

    def __init__(self, folder: Path, *, identity: Identity, login: Login) -> None:
        files = ["--ssl_cert_file=crt", "--ssl_key_file=key", "--ssl_ca_file=ca"]
        super().__init__(folder, login=login, options=["--ssl=on", "--wal_level=logical", *files])
        self.identity = identity

    def _create_cluster(self) -> None:
        super()._create_cluster()
        data, identity = self._home / "data", self.identity
        files = {"crt": identity.certificate, "key": identity.key, "ca": identity.authority}
        for name, path in files.items():
            os.chown(shutil.copy(path, data / name), data.stat().st_uid, -1)
        rules = data / "pg_hba.conf"
        rules.write_text(f"hostssl all by_certificate {HOST}/32 cert\n{rules.read_text()}")
