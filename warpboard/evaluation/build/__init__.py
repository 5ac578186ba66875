"""From a `load_inline` call to a shared library, by the fastest route that is safe."""
