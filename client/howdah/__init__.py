"""What users import, the command, and the launchers."""
