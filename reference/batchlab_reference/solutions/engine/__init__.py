"""What the labs `engine` and `repair` share: the engine's files, its cases and its invariants."""
