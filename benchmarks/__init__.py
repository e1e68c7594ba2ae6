"""Speed and memory, measured. `./dev python -m benchmarks` runs all; each module runs alone too."""
