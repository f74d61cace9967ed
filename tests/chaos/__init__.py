"""Failovers of real processes in network namespaces. docs/testing.md says how to run it."""
