"""What the JobTracker stores, and how it is read back."""
