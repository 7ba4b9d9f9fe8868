"""A small, real inference engine in NumPy. docs/learner/engine.md gives an order to read it in."""
