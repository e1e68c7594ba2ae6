"""What the output side of every format shares: `OutputFormat`, and part files."""
