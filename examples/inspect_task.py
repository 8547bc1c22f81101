"""An evaluation whose tool calls run in sandlock. Inspect's mock model needs no key."""

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import CORRECT, INCORRECT, Score, Scorer, Target, accuracy, scorer
from inspect_ai.solver import TaskState, generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import sandbox


@scorer(metrics=[accuracy()])
def file_is_sorted() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        return Score(
            value=CORRECT if await sandbox().read_file("list") == target.text else INCORRECT
        )

    return score


task = Task(
    dataset=[
        Sample("Sort the file `list`.", target="a\nb\n", files={"list": "b\na\n"}),
        Sample("Sort the file `list`.", target="x\ny\n", files={"list": "y\nx\n"}),
    ],
    solver=[use_tools(bash(timeout=30)), generate()],
    scorer=file_is_sorted(),
    sandbox="sandlock",  # or ("sandlock", "python:3.12"), or ("sandlock", "profile.toml")
)

turns = [
    ModelOutput.for_tool_call("mockllm/model", "bash", {"command": "sort -o list list"}),
    ModelOutput.from_content("mockllm/model", "It is sorted."),
]
for turn in turns:
    turn.usage = ModelUsage()  # or the mock would download a tokenizer to count with
model = get_model(
    "mockllm/model", custom_outputs=[turn.model_copy(deep=True) for turn in turns * 2]
)
(log,) = eval(task, model=model, max_samples=1)
print("accuracy:", log.results and log.results.scores[0].metrics["accuracy"].value)
