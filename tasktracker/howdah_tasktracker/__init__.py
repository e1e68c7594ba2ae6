"""The TaskTracker: slots, heartbeats, task processes and the shuffle."""
