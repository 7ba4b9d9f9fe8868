from scheduler import Scheduler


class PreemptingEngine(Scheduler):
    chunks = True
    preempts = True
