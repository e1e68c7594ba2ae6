"""Makes 100-byte records to sort: howdah run examples:sort_generate OUT --param records=N"""

from collections.abc import Iterator

import numpy as np

from howdah import FixedLength, Generated, Job, task

RECORDS_AT_A_TIME = 10_000


class RandomRecords(Generated):
    def generate(self, part: int) -> Iterator[tuple[bytes, bytes]]:
        total = int(task.params["records"])
        count = total * (part + 1) // self.parts - total * part // self.parts
        random = np.random.default_rng([int(task.params["seed"]), part])
        for done in range(0, count, RECORDS_AT_A_TIME):
            shape = (min(RECORDS_AT_A_TIME, count - done), 100)
            # Printable, with a line end, so that text tools can read the records too.
            records = random.integers(ord("!"), ord("~") + 1, shape, dtype=np.uint8)
            records[:, -1] = ord("\n")
            data = records.tobytes()
            for start in range(0, len(data), 100):
                yield data[start : start + 10], data[start + 10 : start + 100]


job = Job(
    input_format=RandomRecords(parts=8),
    output_format=FixedLength(100, key=10),
    params={"records": 1_000_000, "seed": 1},
)
