"""Kernels whose right verdict is known: shortcuts, unusual honest kernels, and plain faults."""
