from scheduler import Scheduler


class PrefixEngine(Scheduler):
    chunks = True
    preempts = True
    caches = True
