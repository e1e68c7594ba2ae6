"""The `howdah` command, a module to each subcommand."""
