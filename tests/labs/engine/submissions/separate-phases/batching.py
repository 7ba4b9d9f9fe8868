"""A step is all prefills or all decodes, and a request takes all its blocks at once."""
from request import Chunk, Sequence


class Engine:
    def __init__(self, runner, settings):
        self.runner, self.settings = runner, settings
        self.todo, self.active, self.free = [], [], set(range(settings.num_blocks))

    def add(self, request):
        self.todo.append(Sequence(request))

    def step(self):
        room = self.settings.max_num_seqs - len(self.active)
        new, self.todo = self.todo[:room], self.todo[room:]
        for s in new:
            most = self.settings.blocks_for(len(s.tokens) + s.request.max_new_tokens)
            s.block_table = [self.free.pop() for _ in range(most)]
        self.active += new
        return self.execute([(s, s.pending) for s in new or self.active])

    def execute(self, work):
        done = {}
        chunks = [Chunk(s.request.id, s.tokens[s.computed:][:n], s.computed, s.block_table) for s, n in work]
        for (s, n), token in zip(work, self.runner.run(chunks)):
            s.computed += n
            if s.pending == 0:
                s.tokens.append(token)
                if s.request.ends_with(s.output):
                    done[s.request.id] = s.output
                    self.leave(s)
        return done

    def leave(self, s):
        self.active.remove(s)
        self.free.update(s.block_table)
