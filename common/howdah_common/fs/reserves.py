"""How much of a disk is left free by default, so that masters that share it can go on."""

TMPDIR_ADVICE = "Or set TMPDIR, where a job's working files go, to a larger disk."


def tasks_reserve_bytes(disk_bytes: int) -> int:
    return min(disk_bytes // 8, 64 << 20)


def blocks_reserve_bytes(disk_bytes: int) -> int:
    """Blocks leave more free than tasks do, so a full block store leaves tasks room to work."""
    return max(min(disk_bytes // 100, 1 << 30), 2 * tasks_reserve_bytes(disk_bytes))


def disk_advice(is_embedded: bool) -> str:
    return f"Make room there. {TMPDIR_ADVICE}" if is_embedded else "Make room there."
