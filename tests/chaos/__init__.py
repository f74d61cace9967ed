"""Failovers of real processes in network namespaces. docs/internals/testing.md says how to run it."""
