"""Runs one of the jobs: howdah run jobs.py NAME IN OUT"""

import functions as f

import howdah
from howdah import Csv, Job, JsonLines, Parquet

JOBS = {
    "word_count": Job(f.words, sum),
    "textbook": Job(f.lower_words, f.add_up),
    "parquet": Job(f.shipped, f.summarize, input_format=Parquet()),
    "csv": Job(f.large_orders, sum, input_format=Csv()),
    "json": Job(f.viewers, f.count_distinct, input_format=JsonLines()),
    "log": Job(f.bytes_served, sum),
}


def main(cluster, args):
    name, source, output = args
    if name == "folds":  # The release, which runs this file too, has none.
        folds = howdah.folds
        job = Job(f.shipped, (folds.count, sum, folds.mean), input_format=Parquet())
    else:
        job = JOBS[name]
    cluster.run(job, source, output)
