"""The simulator in real time, behind vLLM's HTTP interface."""
