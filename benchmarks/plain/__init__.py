"""The jobs and inputs of the topic `plain_python`."""
