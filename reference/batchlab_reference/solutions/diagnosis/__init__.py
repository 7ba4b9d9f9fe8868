"""The truth about a hidden server, and a script that finds it from outside."""
