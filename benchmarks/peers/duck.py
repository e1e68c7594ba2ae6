"""DuckDB: no MapReduce, but about the least time that this machine can take."""

from pathlib import Path

import duckdb

from benchmarks.plain.functions import REQUEST

_LINES = """read_csv($source, columns={'line': 'VARCHAR'}, delim=chr(1), quote='', escape='',
                     header=false, auto_detect=false)"""
_WORD_COUNT = """
    SELECT word || chr(9) || count(*) FROM (
        SELECT unnest(string_split(replace({line}, chr(9), ' '), ' ')) AS word FROM {lines}
    ) WHERE word != '' GROUP BY word
"""
# Each gives the lines of the job of its name in `benchmarks/plain`.
QUERIES = {
    "word_count": _WORD_COUNT.format(line="line", lines=_LINES),
    "textbook": _WORD_COUNT.format(line="lower(line)", lines=_LINES),
    "parquet": """
        SELECT concat_ws(chr(9), returnflag, linestatus, count(*), sum(quantity),
                         avg(extendedprice * (1 - discount)))
        FROM read_parquet($source) WHERE shipdate <= DATE '1998-09-02'
        GROUP BY returnflag, linestatus
    """,
    "csv": """
        SELECT shipmode || chr(9) || sum(extendedprice)
        FROM read_csv($source) WHERE quantity >= 25 GROUP BY shipmode
    """,
    "json": """
        SELECT e.user.country || chr(9) || count(DISTINCT e.user.id)
        FROM read_ndjson($source) AS e WHERE type = 'view' GROUP BY e.user.country
    """,
    "log": f"""
        SELECT r.url || chr(9) || sum(r.size::BIGINT) FROM (
            SELECT regexp_extract(line, '^{REQUEST.pattern}',
                                  ['host', 'method', 'url', 'status', 'size']) AS r FROM {_LINES}
        ) WHERE r.status = '200' GROUP BY r.url
    """,
}


def plain_job(name: str, source: Path, output: Path) -> None:
    output.mkdir()
    duckdb.execute(
        f"COPY ({QUERIES[name]}) TO $output (HEADER false, QUOTE '', DELIMITER '\x01')",
        {"source": f"{source}/*", "output": f"{output}/part"},
    )
