"""Starting and stopping workers on Slurm, Ray and Spark, and nothing else."""
