"""The parts of scale.py. Each measure function returns a column: figures by their titles."""
