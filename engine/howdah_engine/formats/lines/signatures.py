"""Tells files that would be misread as lines of text, by their first bytes or by their names.

A word such as ORC or SEQ may start an honest text too, so a signature always has more to it.
"""

import re

from howdah_engine.formats.errors import BadInput

PAIRS_MAGIC = b"\x89howdah pairs\n"
AVRO_MAGIC = b"Obj\x01"
SEQUENCE_MAGIC = rb"SEQ[\x04-\x06]"

# No text has these control characters. Hive's separators, \x01 to \x03, are not among them.
_BINARY = rb"[\0\x04-\x08\x0e-\x1a]"
ORC_MAGIC = rb"ORC.{0,15}" + _BINARY
_COMPRESSED = (
    "{0} data. It is decompressed, once, only if its name ends in {1} or its format has "
    'compression="{0}"'
)
_READABLE = "{}, not text. Read it with input_format={}()"
_CODEC = "{} data, which howdah does not read. Decompress it, or compress it with gzip or zstd"
_TABLE = "{}, which howdah does not read. Convert it to Parquet or to text first"
_ARCHIVE = "a {} archive, not text. Unpack it first"

_SIGNATURES = {
    rb"PAR1\x15": "Parquet, not text. Read it with input_format=Parquet()",
    re.escape(PAIRS_MAGIC): "a job's typed pairs, not text. Read it with input_format=Pairs()",
    rb"SQLite format 3\0": "a database, not text. Read it with input_format=Sql(...)",
    rb"\x1f\x8b\x08": _COMPRESSED.format("gzip", ".gz"),
    rb"BZh[1-9]1AY&SY": _COMPRESSED.format("bz2", ".bz2"),
    rb"\xfd7zXZ\0": _COMPRESSED.format("xz", ".xz"),
    rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18": _COMPRESSED.format("zstd", ".zst"),
    rb"\x04\x22\x4d\x18": _COMPRESSED.format("lz4", ".lz4"),
    rb"x[\x9c\xda].{0,99}" + _BINARY: _COMPRESSED.format("deflate", ".deflate"),
    rb"\xff\x06\0\0sNaPpY|\x82SNAPPY\0": _CODEC.format("Snappy"),
    rb"\x89LZO\0": _CODEC.format("LZO"),
    rb"\x02\x21\x4c\x18|LZ4Block..{0,3}\0": _CODEC.format("lz4 block"),
    rb"\x1f\x9d": _CODEC.format("Unix compress"),
    rb"LZIP\x01.\0": _CODEC.format("lzip"),
    rb"\x5d\0\0.[\0-\x04](\xff{8}|.{5}\0\0\0)": _CODEC.format("LZMA"),
    ORC_MAGIC: _READABLE.format("ORC", "Orc"),
    rb"Obj\x01.*avro\.(schema|codec)": _READABLE.format("Avro", "Avro"),
    rb"ARROW1\0\0|FEA1\0|\xff{4}...\0\x10\0\0\0": _TABLE.format("an Arrow (Feather) file"),
    rb"RCF\x01(\0|\x01.org\.)": _TABLE.format("Hive's RCFile"),
    rb"\x93NUMPY.\0": _TABLE.format("a NumPy array"),
    rb"\x89HDF\r\n": _TABLE.format("HDF5"),
    SEQUENCE_MAGIC: _READABLE.format("a SequenceFile", "SequenceFile"),
    rb"\xd0\xcf\x11\xe0": "a spreadsheet or another Office file, not text. Save it as CSV",
    rb"PK\x03\x04": "a zip archive or a spreadsheet, not text. Unpack it, or save it as CSV",
    rb".{257}ustar(  )?\0": _ARCHIVE.format("tar"),
    rb"7z\xbc\xaf\x27\x1c": _ARCHIVE.format("7z"),
    rb"Rar!\x1a\x07": _ARCHIVE.format("RAR"),
}
_ENCODINGS = {rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32", rb"\xff\xfe|\xfe\xff": "utf-16"}
# These rest on NUL bytes alone.
_NUL_PATTERNS = {rb"([^\0]\0){4}": "utf-16-le", rb"(\0[^\0]){4}": "utf-16-be"}
# These codecs may have no signature. As `hosts.com.br` may be text, Brotli must look binary too.
_EXTENSIONS = {
    "sz": ("Snappy", b"."),
    **dict.fromkeys(("lzo", "lzo_deflate"), ("LZO", b".")),
    **dict.fromkeys(("br", "brotli"), ("Brotli", rb"[\0\x02-\x08\x0e-\x1a]")),
}


def refuse_other_formats(path: str, head: bytes, is_wide: bool, nul_is_text: bool) -> None:
    """Raise if a file that starts with `head` would be misread as lines of text.

    `is_wide` says that it is read as UTF-16 or UTF-32, where byte-order marks and NULs are normal.
    """
    codec, sign = _EXTENSIONS.get(path.rpartition(".")[2].lower(), ("", b""))
    if codec and re.search(sign, head, re.DOTALL):
        raise BadInput(f"{path} is {_CODEC.format(codec)}.")
    for pattern, advice in _SIGNATURES.items():
        if re.match(pattern, head, re.DOTALL):
            raise BadInput(f"{path} is {advice}.")
    if not is_wide and (encoding := wide_encoding(head, nul_is_text)):
        raise BadInput(f'{path} is {encoding[:6].upper()}. Give its format encoding="{encoding}".')
    if not (is_wide or nul_is_text) and _starts_hadoop_block(head):
        raise BadInput(
            f"{path} is Snappy, LZO or lz4 data in Hadoop's blocks. Unless it is LZO, end its name "
            'in .snappy or .lz4, or give its format compression="snappy" or "hadoop-lz4".'
        )


def wide_encoding(head: bytes, nul_is_text: bool = False) -> str | None:
    """The kind of UTF-16 or UTF-32 that a text starts in, if it does."""
    signs = _ENCODINGS if nul_is_text else _ENCODINGS | _NUL_PATTERNS
    return next((name for sign, name in signs.items() if re.match(sign, head, re.DOTALL)), None)


def _starts_hadoop_block(head: bytes) -> bool:
    """Hadoop's block codecs start with two lengths: of a block, and of its compressed bytes."""
    plain, compressed = int.from_bytes(head[:4]), int.from_bytes(head[4:8])
    return len(head) > 8 and 0 < plain < 1 << 24 and 0 < compressed < plain + plain // 6 + 32
