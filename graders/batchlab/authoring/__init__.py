"""Making what a course hands out: starters, solutions, expected values, and the audit."""
