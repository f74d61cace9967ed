"""Failovers of real processes in network namespaces. See docs/internals/testing.md."""
