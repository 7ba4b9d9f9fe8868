from scheduler import Scheduler


class ChunkedEngine(Scheduler):
    chunks = True
