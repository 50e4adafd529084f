"""The load generator's files of cases, and Redis's encoding for them."""

from collections.abc import Iterable
from pathlib import Path

Case = tuple[bytes, bytes]
"""A request, and the reply that it must get."""


def write_cases(file: Path, cases: Iterable[Case]) -> None:
    parts = (len(part).to_bytes(4, "little") + part for case in cases for part in case)
    file.write_bytes(b"".join(parts))


def array(*words: str) -> bytes:
    return b"*%d\r\n%s" % (len(words), b"".join(map(bulk, words)))


def bulk(text: str) -> bytes:
    return b"$%d\r\n%s\r\n" % (len(text.encode()), text.encode())
