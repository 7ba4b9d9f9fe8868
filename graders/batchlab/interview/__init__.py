"""For an interviewer: the questions asked one at a time, and an exam's scorecard."""
