"""An exam: which steps it sets, and the sealed folder that a candidate gets."""
