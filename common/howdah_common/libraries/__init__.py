"""A job's libraries: from its requirements to pins, and from pins to an environment on a node.

Only `resolver` and `requirements` import more than the standard library, so the rest also runs on
a machine that lacks howdah's dependencies.
"""
