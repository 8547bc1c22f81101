import pytest
import ray

from support.cluster import start_cluster


@pytest.fixture(scope="session")
def cluster():
    """Two nodes that last. A test adds a third, to break it."""
    cluster, nodes = start_cluster(2)
    cluster.lasting = nodes
    yield cluster
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture(autouse=True)
def tidy(cluster, tmp_path, monkeypatch):
    import sandlock
    from support import wait_for

    monkeypatch.chdir(tmp_path)
    yield
    for node in cluster.worker_nodes - set(cluster.lasting):
        cluster.remove_node(node)
    wait_for(lambda: not sandlock.list_sandboxes(), "every sandbox to end")
