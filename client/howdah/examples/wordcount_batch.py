"""Counts words with Arrow, many lines at a time: howdah run examples:wordcount_batch IN... OUT"""

import pyarrow as pa
import pyarrow.compute as pc

from howdah import Job, batch


@batch
def mapper(lines: pa.Array) -> tuple[pa.Array, int]:
    is_plain = pc.all(pc.ascii_is_printable(lines)).as_py()  # Then a twice as fast split will do.
    words = (pc.ascii_split_whitespace if is_plain else pc.utf8_split_whitespace)(lines).flatten()
    # Space at the start or the end of a line gives an empty word.
    return words.filter(pc.binary_length(words).cast(pa.bool_())), 1


job = Job(mapper=mapper, reducer=sum)
