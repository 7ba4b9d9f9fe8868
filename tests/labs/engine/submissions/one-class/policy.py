from core import Core


class PolicyEngine(Core):
    step_tokens = 56
