"""Timings of the commands that users run, beside rnng-pytorch's. See docs/benchmarks.md."""
