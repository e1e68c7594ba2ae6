"""What `howdah try` prints."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from howdah.session.report import plural
from howdah.session.tables import text_table
from howdah.trial.comparing import pairs_of
from howdah.trial.forecast import KeyCounts, Slots, forecast
from howdah.trial.runs import Run
from howdah.trial.trying import Trial
from howdah_common.durations import format_duration
from howdah_common.sizes import format_size
from howdah_engine.formats.rows import rows_of_pairs
from howdah_engine.job import Job
from howdah_engine.protocol.counters import Counter, is_standard
from howdah_engine.protocol.errors import show

SHOWN_LINES = 10
_WHY_PYTHON = re.compile(r"howdah: the (\w+) runs in Python\. (.*)\n")
_COMPILED = {"mapper": Counter.COMPILED_MAPS, "reducer": Counter.COMPILED_REDUCES}


@dataclass(frozen=True)
class Report:
    job: Job
    trial: Trial
    reducers: int
    slots: Slots
    follows_a_sample: bool = False  # It has read what an earlier job made of a sample.

    def problems(self) -> Iterator[str]:
        """What would fail the whole job, or make its answer wrong."""
        if change := self.trial.combiner_change:
            yield (
                f"The combiner changes the answer. With it and without it, the job gave {change}. "
                "A combiner runs any number of times, on any part of a key's values, so the "
                "reducer must give the same either way."
            )
        if (skipped := self.trial.in_all(Counter.SKIPPED_RECORDS)) > self.job.skip_bad_records:
            yield (
                f"At the sample's rate, about {skipped:,.0f} records are bad, which "
                f"is more than skip_bad_records={self.job.skip_bad_records} allows."
            )

    def lines(self) -> Iterator[str]:
        run = self.trial.sample
        results = list(islice(pairs_of(run.written), SHOWN_LINES))
        rows = rows_of_pairs([key for key, _ in results], [value for _, value in results])
        yield from _section("First results", text_table(rows) if rows else ["There are none."])
        yield from prints(run)
        yield f"Tried {self.trial.plan.name} on {self._amount()}"
        rows_of_findings = [*self._findings(), *(("Problem", text) for text in self.problems())]
        yield from (f"  {label:<8} {text}" for label, text in rows_of_findings)

    def _amount(self) -> str:
        records = plural(self.trial.sample.records, "record")
        size = format_size(sum(split.size_bytes for split in self.trial.plan.splits))
        if self.follows_a_sample:
            return f"{records}, from what an earlier job made of its sample"
        if self.trial.sample.is_whole:
            return f"all of its input: {records}"
        maps = self.trial.sample.maps.values()
        places = plural(len({(m.input, place) for m in maps for place in m.places}), "place")
        of = f"in {size}" if self.job.input_format.reads_files else "of its input"
        return f"{records}, from {places} {of}"

    def _findings(self) -> Iterator[tuple[str, str]]:
        trial, counters = self.trial, self.trial.sample.counters
        keys = KeyCounts(maps := trial.sample.sampled)
        if trial.sample.records and not self.follows_a_sample:
            yield from self._forecast(keys)
        yield from self._hot_key(keys)
        if trial.mapper_change:
            advice = "A task that runs again will not repeat its work."
            yield "Differs", f"Two runs of the mapper differ: {trial.mapper_change}. {advice}"
        if trial.reducer_change:
            yield "Differs", f"Two runs on the same pairs differ: {trial.reducer_change}."
        if self.job.combiner and (trial.mapper_change or trial.reducer_change):
            yield "Differs", "So the combiner could not be checked."
        yield from self._compiling()
        if skipped := counters[Counter.SKIPPED_RECORDS]:
            yield "Skipped", f"{plural(skipped, 'bad record')} of the sample"
        for name in sorted(name for name in counters if not is_standard(name)):
            yield "Counted", f"{name} = {counters[name]:,}"
        yield from (("Warning", warning) for warning in trial.sample.warnings)
        if any(trial.places[m.input].has_uncut_files for m in maps if not m.is_whole):
            yield "Warning", "Large files that cannot be cut were sampled only at their starts."

    def _compiling(self) -> Iterator[tuple[str, str]]:
        for role in ("mapper", "combiner", "reducer"):
            run = self.trial.pace if role == "mapper" else self.trial.sample
            found = _WHY_PYTHON.findall(run.printed.getvalue())
            reasons = list(dict.fromkeys(reason for whose, reason in found if whose == role))
            for reason in reasons[-len(self.trial.places) :]:  # Each input may have its own mapper.
                yield "Python", f"The {role} runs in Python. {reason}"
            if not reasons and run.counters[_COMPILED.get(role, "")]:
                yield "Compiled", f"The {role} runs as column operations."

    def _forecast(self, keys: KeyCounts) -> Iterator[tuple[str, str]]:
        trial = self.trial
        if not all(place.is_counted for own in trial.places.values() for place in own.spread):
            yield "Forecast", "none, since only reading all of this input would tell its size"
            return
        maps, slots = len(trial.plan.splits), self.slots.within_limits(trial.plan.conf)
        whole = forecast(trial, keys, self.reducers, slots)
        tasks = f"{plural(maps, 'map')} and {plural(self.reducers, 'reduce')}"
        took = format_duration(1000 * whole.seconds)
        yield "Time", f"about {took}, for {tasks} on {plural(slots.maps, 'slot')}"
        yield "Shuffle", f"about {format_size(whole.shuffle_bytes)}" if self.reducers else "none"
        if trial.is_join and sum(not each.is_whole for each in trial.sample.maps.values()) > 1:
            yield (
                "Output",
                "unknown, since the sample of a join of large inputs misses most partners",
            )
        else:
            yield "Output", f"about {format_size(whole.output_bytes)}"

    def _hot_key(self, keys: KeyCounts) -> Iterator[tuple[str, str]]:
        """A key is hot if it has well over a reduce's share, and stands out from the others."""
        if not keys.pairs:
            return
        most = int(keys.counts.max())
        share, others = most / keys.pairs, (keys.pairs - most) / max(1, keys.distinct - 1)
        if most >= max(10, 2 * others) and share >= max(0.05, min(0.2, 1.5 / self.reducers)):
            advice = "One key is never shared among reduces, so add a combiner or split the key."
            if self.trial.sample.counters[Counter.COMBINE_INPUT_RECORDS]:
                advice = "They are combined in the maps, so that does no harm."
            key = show(keys.key(int(keys.counts.argmax())), 80)
            yield "Hot key", f"{key} has {share:.0%} of the pairs. {advice}"


def prints(run: Run) -> Iterator[str]:
    lines = _WHY_PYTHON.sub("", run.printed.getvalue()).splitlines()
    if more := len(lines[SHOWN_LINES:]):
        lines[SHOWN_LINES:] = [f"... and {plural(more, 'more line')}"]
    return _section("Printed", lines) if lines else iter(())


def _section(title: str, lines: Iterable[str]) -> Iterator[str]:
    yield title
    yield from (f"  {line}" for line in lines)
    yield ""
