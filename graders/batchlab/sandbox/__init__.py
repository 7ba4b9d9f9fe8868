"""Running what people hand in, on a copy and within limits."""
