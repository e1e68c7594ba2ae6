"""What scripts and tools that were written for Hadoop expect of its commands."""

# The version whose commands and log the shim follows. Tools choose their syntax by it.
HADOOP_VERSION = "2.10.2"
PROGRAMS = ("hadoop", "hdfs", "mapred", "yarn")
