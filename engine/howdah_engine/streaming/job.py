"""A Streaming job as the engine's `Job`."""

from collections.abc import Sequence

from howdah_common.conf.properties import Conf
from howdah_common.fs.filesystem import FileSystem
from howdah_engine.formats.base import InputFormat
from howdah_engine.job import Job
from howdah_engine.plan.listing import Listing
from howdah_engine.protocol.messages import Split
from howdah_engine.protocol.streaming_spec import DEFAULT_NAME, NO_REDUCER, StreamingSpec
from howdah_engine.runtime.context import Context
from howdah_engine.streaming.inputs import StreamingInput
from howdah_engine.streaming.outputs import StreamingOutput
from howdah_engine.streaming.recipe import Recipe
from howdah_engine.streaming.stages import StreamingStages


class StreamingJob(Job):
    def __init__(self, spec: StreamingSpec, conf: Conf) -> None:
        self._recipe = Recipe(spec, conf)
        self._input = StreamingInput(self._recipe, conf)
        super().__init__(
            name=DEFAULT_NAME,
            reducers=0 if spec.reducer == NO_REDUCER else 1,
            input_format=self._input,
            output_format=StreamingOutput(self._recipe),
        )

    def splits(
        self,
        fs: FileSystem,
        inputs: Sequence[tuple[str, InputFormat]],
        conf: Conf,
        listings: Sequence[Listing],
    ) -> list[Split]:
        self._input.survey(fs, listings)
        return super().splits(fs, inputs, conf, listings)

    def stages(self, context: Context) -> StreamingStages:
        return StreamingStages(context, self._recipe)
