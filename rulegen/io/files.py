"""Opens an input file: downloads it, decompresses it and detects its encoding."""

import codecs
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any

import chardet
import pyarrow as pa
from upath import UPath

from rulegen.config import limits
from rulegen.config.secrets import redact_secrets
from rulegen.errors import CatalogueError, FileFormatError

READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, RuntimeError)
"""The exceptions of reading or decompressing a damaged file."""

_ZIP_MAGIC = b"PK\x03\x04"
_OLE_MAGIC = b"\xd0\xcf\x11\xe0"
_COMPRESSIONS_BY_MAGIC = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
}
_DETECTABLE_ENCODINGS = [
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "gb18030",
    "cp1252",
]
_REQUIRED_BYTE_ORDER_MARKS = {
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
}
_BLOCK_SIZE = 2**20
_ENCODING_SAMPLE_WORD_COUNT = 50

# Strict decoding fails on a whole buffer, before the invalid line is reached. This handler replaces
# invalid bytes with a lone surrogate, which valid text never holds, so that the line can be named.
_DECODE_ERROR_HANDLER = "rulegen-mark"
_DECODE_ERROR_SENTINEL = "\udfff"
codecs.register_error(_DECODE_ERROR_HANDLER, lambda error: (_DECODE_ERROR_SENTINEL, error.end))


@dataclass(frozen=True)
class InputFile:
    """A local, decompressed file, with the name to use for it in messages."""

    name: str
    """The location that the user passed, with secrets redacted."""
    path: Path

    def read_head(self, size: int = 8) -> bytes:
        """Return the first `size` bytes."""
        with self.path.open("rb") as file:
            return file.read(size)

    def is_workbook(self) -> bool:
        """Return whether the file has the magic number of XLSX, ODS or XLS."""
        return self.read_head().startswith((_ZIP_MAGIC, _OLE_MAGIC))

    def detect_encoding(self, configured_encoding: str | None) -> str:
        """Return `configured_encoding`, or the detected encoding if it is None."""
        if configured_encoding:
            if not self._has_required_mark(configured_encoding):
                raise CatalogueError(
                    f"{self.name} lacks the byte-order mark of {configured_encoding}. "
                    f"Omit --encoding, or pass {configured_encoding}-le "
                    f"or {configured_encoding}-be."
                )
            return configured_encoding
        # Most accented Latin letters in GB18030 begin with 0x81, which Windows-1252 lacks.
        fallback_encoding = "gb18030" if b"\x81" in self.encoding_sample else "cp1252"
        encoding = chardet.detect(
            self.encoding_sample,
            include_encodings=_DETECTABLE_ENCODINGS,
            compat_names=False,
            no_match_encoding=fallback_encoding,
        )["encoding"]
        # The sample may begin inside the file, with bytes that only resemble a byte-order mark.
        if not encoding or not self._has_required_mark(encoding):
            raise FileFormatError(
                f"{self.name} is not CSV, XLSX, JSON Lines or Parquet, or not in a known encoding. "
                "Save it as CSV in UTF-8, or set its encoding with --encoding.",
                "encoding",
            )
        return encoding

    def _has_required_mark(self, encoding: str) -> bool:
        """Return whether the file starts with the byte-order mark that `encoding` needs."""
        return self.read_head().startswith(_REQUIRED_BYTE_ORDER_MARKS.get(encoding, b""))

    def iter_lines(self, encoding: str) -> Iterator[str]:
        """Yield the lines, decoded with `encoding`, with LF endings and no byte-order mark."""
        line_number = 0
        with self.path.open(encoding=encoding, errors=_DECODE_ERROR_HANDLER) as file:
            while line := file.readline(limits.MAX_LINE_LENGTH + 1):
                line_number += 1
                if len(line) > limits.MAX_LINE_LENGTH:
                    raise CatalogueError(
                        f"{self.name}, line {line_number}: it has more than "
                        f"{limits.MAX_LINE_LENGTH:,} characters. Put each product on its own line."
                    )
                if _DECODE_ERROR_SENTINEL in line:
                    raise FileFormatError(
                        f"{self.name}, line {line_number}: this is not {encoding} text. "
                        "Save the file as UTF-8, or set its encoding with --encoding.",
                        "encoding",
                    )
                yield line.lstrip("\ufeff")

    @cached_property
    def encoding_sample(self) -> bytes:
        """The first distinct non-ASCII words. ASCII text would dilute the detector's evidence.

        For a file with NUL bytes, such as UTF-16, the sample is the head of the file.
        """
        with self.path.open("rb") as file:
            if b"\0" in (head := file.read(_BLOCK_SIZE // 16)):
                return head
            file.seek(0)
            while block := file.read(_BLOCK_SIZE) + file.readline(_BLOCK_SIZE):
                if not block.isascii():
                    words = (word for word in re.split(rb'[\s,;"]+', block) if not word.isascii())
                    return b" ".join(islice(dict.fromkeys(words), _ENCODING_SAMPLE_WORD_COUNT))
        return b""


def parse_input_path(location: str | Path | UPath) -> UPath:
    """Return the path for `location`. Unlike `resolve_location`, this sends no request.

    Raise `CatalogueError` if no file system driver supports the URL's scheme.
    """
    try:
        path = UPath(location)
        path.fs  # noqa: B018 (loads the driver)
    except (ImportError, ValueError) as error:
        raise CatalogueError(f"{redact_secrets(str(location))} cannot be opened: {error}") from None
    return path if path.protocol else path.expanduser()


@contextmanager
def open_input_file(
    location: str | Path | UPath, allows_archive: bool = False
) -> Iterator[InputFile]:
    """Yield the file at `location`, copied to a temporary directory if remote or compressed.

    If `allows_archive`, a ZIP archive of several files is yielded as it is. Raise `CatalogueError`
    if the file is missing, unreadable or empty.
    """
    path = parse_input_path(location)
    name = redact_secrets(str(location))
    with ExitStack() as stack:
        try:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rulegen-")))
            local_path = Path(path.path)
            if path.protocol not in ("", "file") or not local_path.is_file():
                local_path = directory / "copy"
                with path.open("rb") as source, local_path.open("wb") as destination:
                    shutil.copyfileobj(source, destination)
            file = InputFile(name, local_path)
            if not (allows_archive and len(list_zip_members(file) or ()) > 1):
                file = _decompress_file(file, directory / "decompressed")
        except FileNotFoundError:
            raise CatalogueError(f"{name} does not exist. Check the path.") from None
        except READ_ERRORS as error:
            raise CatalogueError(
                f"{name} cannot be read: {getattr(error, 'strerror', None) or error}. "
                "Check its permissions, and copy or export it again."
            ) from error
        if not file.read_head():
            raise FileFormatError(f"{name} is empty. Export the products again.", "empty")
        yield file


def _decompress_file(file: InputFile, output_path: Path) -> InputFile:
    """Return `file` decompressed to `output_path`, or `file` itself if it is not compressed."""
    with file.path.open("rb") as compressed_stream:
        stream = _open_decompressor(file, compressed_stream)
        if stream is None:
            return file
        max_size = get_max_decompressed_size(file)
        with stream, output_path.open("wb") as output:
            while block := stream.read(_BLOCK_SIZE):
                if output.tell() > max_size:
                    raise CatalogueError(
                        f"{file.name} decompresses to more than {limits.MAX_COMPRESSION_RATIO} "
                        "times its size, which is the limit. If it is a catalogue, decompress it "
                        "first."
                    )
                output.write(block)
    return InputFile(file.name, output_path)


def _open_decompressor(file: InputFile, stream: IO[bytes]) -> Any:
    """Return a decompressing reader of `stream`, the content of `file`, or None if it is plain."""
    head = file.read_head()
    for magic, compression in _COMPRESSIONS_BY_MAGIC.items():
        if head.startswith(magic):
            if compression == "xz":
                return lzma.LZMAFile(stream)
            return pa.CompressedInputStream(stream, compression)
    member_names = list_zip_members(file)
    if member_names is None:
        return None
    if len(member_names) != 1:
        raise CatalogueError(
            f"{file.name} holds {len(member_names)} files. "
            "Extract it, and pass the file with the products."
        )
    return zipfile.ZipFile(stream).open(member_names[0])


def list_zip_members(file: InputFile) -> list[str] | None:
    """Return the names of the visible files in `file`, or None if it is a workbook or not a ZIP."""
    if not file.read_head().startswith(_ZIP_MAGIC):
        return None
    try:
        with zipfile.ZipFile(file.path) as archive:
            names = archive.namelist()
    except READ_ERRORS as error:
        raise CatalogueError(
            f"{file.name} cannot be read: {error}. Copy or export it again."
        ) from error
    if "[Content_Types].xml" in names or "mimetype" in names:
        return None
    return [name for name in names if not name.endswith("/") and "/." not in f"/{name}"]


def get_max_decompressed_size(file: InputFile) -> int:
    """Return the number of bytes to which the compressed `file` may expand."""
    return max(
        limits.COMPRESSION_RATIO_EXEMPT_BYTES,
        limits.MAX_COMPRESSION_RATIO * file.path.stat().st_size,
    )
