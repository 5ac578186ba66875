"""Typed settings: the sweep, its models, limits and prices."""
