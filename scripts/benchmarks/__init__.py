"""The benchmarks that produce the figures in docs/performance.md."""
