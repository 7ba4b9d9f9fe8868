"""What the interview labs share. Each is built on a case: read, build, measure, follow up."""
