"""The rules of the eight steps, in the order that they are tried."""
