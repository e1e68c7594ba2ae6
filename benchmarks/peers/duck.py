"""DuckDB: no MapReduce, but about the least time that this machine can take."""

from pathlib import Path

import duckdb


def word_count(source: Path, output: Path) -> None:
    output.mkdir()
    duckdb.execute(
        """
        COPY (
            SELECT word || chr(9) || count(*) FROM (
                SELECT unnest(string_split(replace(line, chr(9), ' '), ' ')) AS word
                FROM read_csv($source, columns={'line': 'VARCHAR'}, delim=chr(1), quote='',
                              escape='', header=false, auto_detect=false)
            ) WHERE word != '' GROUP BY word
        ) TO $output (HEADER false, QUOTE '', DELIMITER '\x01')
        """,
        {"source": f"{source}/*.txt", "output": f"{output}/part"},
    )
