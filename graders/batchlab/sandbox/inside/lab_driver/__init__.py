"""Runs beside a student's scripts, where batchlab is hidden: standard library only.

It holds the input and never an expected value, and the grader trusts nothing that it sends back.
"""
