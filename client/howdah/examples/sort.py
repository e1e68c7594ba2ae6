"""Sorts 100-byte records by their first 10 bytes: howdah run examples:sort IN... OUT"""

from howdah import FixedLength, Job

records = FixedLength(100, key=10)
job = Job(input_format=records, output_format=records, total_order=True)
