"""The JobTracker: job state, scheduling, recovery, the REST API and the dashboard."""
