"""Reading what people hand in, as they save it."""
