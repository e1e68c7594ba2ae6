"""Keeps each cell's apostrophes in a job that only copies CSV to CSV.

A CSV writer guards a cell that a spreadsheet would run: `=1+1` becomes `'=1+1`, and a reader takes
the apostrophe off again. But the one in `'=) thanks` may be the text's own, and a writer would not
put it back, since that text is no formula. So in a plain copy neither side touches apostrophes.
"""

from copy import copy
from dataclasses import replace

from howdah_engine.formats import Csv
from howdah_engine.formats.arrow.inference import SIMPLE_TYPES
from howdah_engine.job import Definition


def keeping_apostrophes(definition: Definition) -> Definition:
    """The definition that a map-only job runs with. It is unchanged unless the job is a copy."""
    job = definition.job
    source, target = job.input_format, job.output_format
    if not (
        type(source) is Csv
        and type(target) is Csv
        and source.guard_formulas
        and target.guard_formulas
        # A mapper, a function in `types` and a folder's name would see the apostrophes.
        and job.mapper is None
        and not any(each.mapper or each.format for each in definition.inputs)
        and all(kind in list(SIMPLE_TYPES) for kind in source.types.values())
        and not target.partition_by
    ):
        return definition
    job, source, target = copy(job), copy(source), copy(target)
    source.keeps_apostrophes = target.keeps_apostrophes = True
    job.input_format, job.output_format = source, target
    return replace(definition, job=job)
