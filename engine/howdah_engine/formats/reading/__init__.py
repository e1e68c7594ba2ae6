"""What the input side of every format shares: `InputFormat`, cutting files, and batches."""
