"""Text as people type and save it."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from bs4.dammit import UnicodeDammit

from mmicl.errors import UserError

# After any byte-order mark, as in Excel's "Unicode Text". The second is its plain "CSV" in Western Europe and the
# Americas. Libraries that guess among more mistake short UTF-8 tables for these.
ENCODINGS = ["utf-8", "cp1252"]
# Python keeps the bytes of a Latin-1 file name as surrogates.
CLEANING = {0xDC00 + byte: byte for byte in range(0x80, 0x100)} | dict.fromkeys(
    [*range(9), *range(14, 28), 0x200B, 0xFEFF]
)


def tidy(text: str) -> str:
    """Without stray spaces or invisible characters, and with accents composed: macOS spells them apart."""
    return " ".join(unicodedata.normalize("NFC", text.translate(CLEANING)).split())


def fold(text: str) -> str:
    """The same for all spellings that people mean as one."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold().rstrip(".")


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", fold(text))


def class_numbers(classes: Iterable[str]) -> dict[str, int]:
    """Each class's label, by its folded name."""
    return {fold(name): label for label, name in enumerate(classes)}


def read_bytes(path: Path, max_megabytes: int) -> bytes:
    try:
        if path.stat().st_size > max_megabytes * 10**6:
            raise UserError(f"{path} is larger than the limit of {max_megabytes} MB.")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path, max_megabytes: int) -> str:
    text = UnicodeDammit(read_bytes(path, max_megabytes), user_encodings=ENCODINGS).unicode_markup or ""
    return re.sub("\r\n?", "\n", text)
