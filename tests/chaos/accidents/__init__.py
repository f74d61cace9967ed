"""Operators' accidents, in either mode, judged only by what clients and commands are told."""
