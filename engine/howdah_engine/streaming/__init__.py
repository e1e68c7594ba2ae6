"""Hadoop Streaming: jobs whose mapper, combiner and reducer are commands that exchange lines."""
