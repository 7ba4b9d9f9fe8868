"""What stands behind each test: the readings that it accepts, and why it fails."""
