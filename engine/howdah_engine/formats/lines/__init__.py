"""Reads files of lines, as `Text`, `Csv`, `JsonLines` and Streaming all do."""
