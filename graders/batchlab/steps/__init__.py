"""Ready-made rules: questions about a case, scripts on scenarios, and claims about data."""
