"""The commands of `howdah fs`, in the layouts and with the exit codes of Hadoop's shell."""
