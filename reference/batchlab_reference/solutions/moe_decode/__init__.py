"""The reference solution of the moe-decode lab."""
