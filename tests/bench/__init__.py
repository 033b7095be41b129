"""The benchmark: Inlet, a Flink peer and the server's own limit, on the same data."""
