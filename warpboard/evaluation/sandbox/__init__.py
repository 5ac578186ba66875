"""Confinement of the processes that run or compile a candidate."""
