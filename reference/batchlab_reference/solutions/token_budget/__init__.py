"""The reference solution of the token-budget lab."""
