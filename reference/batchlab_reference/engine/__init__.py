"""A small, real inference engine in NumPy. docs/engine.md says in which order to read it."""
