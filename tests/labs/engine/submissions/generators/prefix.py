from batching import Engine


class PrefixEngine(Engine):
    sharing = True
