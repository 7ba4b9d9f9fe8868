"""From a platform's download to each student's folder of work."""
