import pytest


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def start(tmp_path):
    """start(config) gives a sample's environment, which is cleaned up before tmp_path is."""
    from sandlock.inspect_ai import SandlockEnvironment as Provider

    started = []

    async def start(config=None):
        await Provider.task_init("task", config)
        started.append(await Provider.sample_init("task", config, {}))
        return started[-1]["default"]

    yield start
    for environments in started:
        await Provider.sample_cleanup("task", None, environments, False)
