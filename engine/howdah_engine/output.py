"""One attempt's share of a job's output: its main part, and its parts of the named outputs."""

from collections.abc import Mapping

from howdah_common.filesystem import FileSystem
from howdah_engine.formats.base import Column, OutputFormat
from howdah_engine.protocol import Assignment


class AttemptOutput:
    def __init__(
        self,
        fs: FileSystem,
        assignment: Assignment,
        output_format: OutputFormat,
        outputs: Mapping[str, OutputFormat],
    ) -> None:
        self.bytes_written = 0
        self.claims: dict[str, str] = {}
        self.claims_advice = ""

    def write(self, keys: Column, values: Column) -> None:
        raise NotImplementedError

    def write_named(self, name: str, keys: Column, values: Column) -> None:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def abort(self) -> None:
        raise NotImplementedError
