"""A job's counters, as Hadoop's commands list them."""

from howdah_engine.protocol.counters import by_group
from howdah_engine.protocol.messages import Counters


def counter_lines(counters: Counters) -> list[str]:
    """Negative values come last in a group, since mrjob stops at the first."""
    lines = [f"Counters: {len(counters)}"]
    for group, members in by_group(counters).items():
        lines.append(f"\t{one_line(group.display_name)}")
        for member in sorted(members, key=lambda member: member.value < 0):
            lines.append(f"\t\t{one_line(member.display_name)}={member.value}")
    return lines


def one_line(text: str) -> str:
    """Scripts cut these listings at tabs and line ends."""
    return text.replace("\t", " ").replace("\n", " ")
