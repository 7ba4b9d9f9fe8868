"""A course's folder and seeds, and the one place that makes a `Task`."""
