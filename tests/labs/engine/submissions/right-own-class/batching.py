from scheduler import Scheduler


class Engine(Scheduler):
    pass
