"""The services as real processes on loopback, for `make up`, tests and benchmarks."""
