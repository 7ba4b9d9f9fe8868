"""An exam: which steps it sets, and how a sealed folder is described and checked."""
