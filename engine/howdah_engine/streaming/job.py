"""A Streaming job, in the engine's terms."""

from collections.abc import Callable
from functools import partial

from howdah_common.conf.properties import Conf
from howdah_engine.job import Definition, Job
from howdah_engine.protocol.streaming_spec import DEFAULT_NAME, NO_REDUCER, StreamingSpec
from howdah_engine.runtime.context import Context
from howdah_engine.streaming.config import StreamingConfig
from howdah_engine.streaming.inputs import StreamingInput
from howdah_engine.streaming.outputs import StreamingOutput
from howdah_engine.streaming.stages import StreamingStages


def load_streaming_job(
    spec: StreamingSpec, conf: Conf
) -> tuple[Definition, Callable[[Context], StreamingStages]]:
    """The job's description, whose formats follow from `conf`, and what makes its stages."""
    config = StreamingConfig(spec, conf)
    job = Job(
        name=DEFAULT_NAME,
        reducers=0 if spec.reducer == NO_REDUCER else 1,
        input_format=StreamingInput(config, conf),
        output_format=StreamingOutput(config),
    )
    return Definition(job), partial(StreamingStages, config=config)
