"""Views of marks, for people and for course platforms."""
