"""Marks: graded results, what an instructor changes in them, and the report that stores them."""
