"""Builders and judges on many machines, as Ray actors."""
