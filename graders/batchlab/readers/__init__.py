"""Numbers, tables, answers and settings, read as people type them."""
