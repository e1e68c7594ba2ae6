"""What a TaskTracker keeps on its own disk."""
