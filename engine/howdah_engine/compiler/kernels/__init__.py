"""The table's kernels. `applying.py` says what a kernel must do."""
