"""The rules of each lab. A package here that defines `LAB` is in the catalog."""
