"""A Streaming job, in the engine's terms."""

import os
from collections.abc import Callable
from functools import partial

from howdah_common.conf.properties import Conf
from howdah_engine.formats.base import PartWriter, Sink
from howdah_engine.formats.writing.format import OutputFormat, PlainWriter
from howdah_engine.job import Definition, Job
from howdah_engine.protocol.package import NO_REDUCER, STREAMING_JOB_NAME, StreamingSpec
from howdah_engine.runtime.context import Context
from howdah_engine.streaming.classes import LINE_SOURCES, Target
from howdah_engine.streaming.config import LineLayout, StreamingConfig
from howdah_engine.streaming.containers import ContainerInput, ContainerOutput
from howdah_engine.streaming.inputs import StreamingInput
from howdah_engine.streaming.lines import join_pairs
from howdah_engine.streaming.stages import StreamingStages


def load_streaming_job(
    spec: StreamingSpec, conf: Conf
) -> tuple[Definition, Callable[[Context], StreamingStages]]:
    """The job's description, whose formats follow from `conf`, and what makes its stages."""
    config = StreamingConfig(spec, conf)
    reads_lines = config.source in LINE_SOURCES
    writes_lines = config.target in (Target.TEXT, Target.NOTHING)
    job = Job(
        name=STREAMING_JOB_NAME,
        reducers=0 if spec.reducer == NO_REDUCER else 1,
        input_format=StreamingInput(config, conf) if reads_lines else ContainerInput(config),
        output_format=StreamingOutput(config) if writes_lines else ContainerOutput(config),
    )
    return Definition(job), partial(StreamingStages, config=config)


class StreamingOutput(OutputFormat):
    """Hadoop's text output: key, separator and value, as the bytes that they are."""

    def __init__(self, config: StreamingConfig) -> None:
        super().__init__(config.compression)
        self.writes_empty_parts = config.writes_output and not config.spec.lazy_output
        self._layout = LineLayout(os.fsencode(config.settings.output_separator))

    def writer(self, sink: Sink) -> PartWriter:
        return PlainWriter(sink, partial(join_pairs, layout=self._layout))
