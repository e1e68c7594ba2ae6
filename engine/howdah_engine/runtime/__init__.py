"""What a running task works with: its progress, counters, memory, scratch space and failures."""
