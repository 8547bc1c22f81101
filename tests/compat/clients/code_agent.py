"""smolagents' CodeAgent on its E2B executor."""

from smolagents import ChatMessage, CodeAgent, Model

STEPS = [
    "import pandas\ntable = pandas.DataFrame({'a': [20, 22]})\nprint('rows:', len(table))",
    "table['missing']",
    "import os\nfinal_answer([int(table['a'].sum()), os.environ['E2B_SANDBOX']])",
]


class Scripted(Model):
    def generate(self, messages, **_):
        self.heard = str(messages)
        return ChatMessage(
            role="assistant", content=f"Thought: on.\n<code>\n{STEPS.pop(0)}\n</code>"
        )


model = Scripted()
with CodeAgent(tools=[], model=model, executor_type="e2b") as agent:
    answer = agent.run("Add them up.")
assert answer == [42, "true"], answer
assert "rows: 2" in model.heard and "KeyError" in model.heard, model.heard
