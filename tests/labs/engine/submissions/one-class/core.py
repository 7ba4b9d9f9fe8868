"""Everything in one class: a trie of blocks, a stack of free ones, the shortest prompt first."""
from request import Chunk


class Node:
    def __init__(self, parent, key, block):
        self.parent, self.key, self.block, self.children = parent, key, block, {}


class Core:
    step_tokens = None

    def __init__(self, runner, settings):
        self.runner, self.s = runner, settings
        self.queue, self.live = [], []
        self.blank = list(range(settings.num_blocks))
        self.refs = [0] * settings.num_blocks
        self.root, self.nodes = Node(None, None, None), {}

    def add(self, request):
        self.queue.append({"r": request, "all": list(request.prompt), "done": 0, "blocks": []})

    def available(self):
        return self.refs.count(0)

    def new_block(self):
        if not self.blank:
            self.forget(next(n for n in reversed(self.nodes.values()) if not self.refs[n.block]))
        block = self.blank.pop()
        self.refs[block] = 1
        return block

    def forget(self, node):
        for child in list(node.children.values()):
            self.forget(child)
        del node.parent.children[node.key], self.nodes[node.block]
        if not self.refs[node.block]:
            self.blank.append(node.block)

    def drop(self, job):
        self.live.remove(job)
        for block in job["blocks"]:
            self.refs[block] -= 1
            if not self.refs[block] and block not in self.nodes:
                self.blank.append(block)
        job["blocks"], job["done"] = [], 0

    def lacks(self, job, upto):
        return self.s.blocks_for(upto) - len(job["blocks"])

    def start(self):
        if not self.queue or len(self.live) == self.s.max_num_seqs:
            return None
        job = min(self.queue, key=lambda j: (len(j["all"]) == len(j["r"].prompt), len(j["all"])))
        if sum(self.lacks(j, len(j["all"])) for j in self.live + [job]) > self.available():
            return None
        self.queue.remove(job)
        self.live.append(job)
        node, size = self.root, self.s.block_size
        while job["done"] + size < len(job["all"]):
            node = node.children.get(tuple(job["all"][job["done"]:job["done"] + size]))
            if node is None:
                break
            job["blocks"].append(node.block)
            self.refs[node.block] += 1
            job["done"] += size
        return job

    def remember(self, job):
        node, size = self.root, self.s.block_size
        for i in range(job["done"] // size):
            key = tuple(job["all"][i * size:(i + 1) * size])
            if key not in node.children:
                node.children[key] = self.nodes[job["blocks"][i]] = Node(node, key, job["blocks"][i])
            node = node.children[key]

    def step(self):
        left = min(self.step_tokens or 10**9, self.s.max_num_batched_tokens)
        if self.step_tokens:
            while self.start():
                pass
        todo = sorted(self.live, key=lambda j: len(j["all"]) - j["done"])
        plan = []
        while left > 0:
            job = todo.pop(0) if todo else self.start()
            if job is None:
                break
            n = min(left, len(job["all"]) - job["done"])
            plan.append((job, n))
            left -= n
        while sum(self.lacks(j, j["done"] + n) for j, n in plan) > self.available():
            victim = min(self.live, key=lambda j: j["done"])
            plan = [(j, n) for j, n in plan if j is not victim]
            self.drop(victim)
            self.queue.append(victim)
        for job, n in plan:
            job["blocks"] += [self.new_block() for _ in range(self.lacks(job, job["done"] + n))]
        chunks = [Chunk(j["r"].id, j["all"][j["done"]:j["done"] + n], j["done"], j["blocks"]) for j, n in plan]
        out = {}
        for (job, n), token in zip(plan, self.runner.run(chunks)):
            job["done"] += n
            self.remember(job)
            if job["done"] == len(job["all"]):
                job["all"].append(token)
                made = job["all"][len(job["r"].prompt):]
                if job["r"].ends_with(made):
                    out[job["r"].id] = made
                    self.drop(job)
        return out
