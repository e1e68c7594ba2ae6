"""A Streaming job as plain data.

Separators, key fields and the number of reducers are properties, and travel in the request.
"""

from howdah_common.messages import Message

DEFAULT_NAME = "streamjob"
NO_REDUCER = "NONE"


class StreamingSpec(Message):
    """Each field holds what Hadoop's option of that name takes. "" is Hadoop's default."""

    mapper: str = ""
    combiner: str = ""
    reducer: str = ""
    input_format: str = ""
    output_format: str = ""
    partitioner: str = ""
    environment: dict[str, str] = {}
    lazy_output: bool = False
