"""A Ray cluster of two nodes on loopback, which contacts no other address."""

import os
import tempfile
from pathlib import Path

import pytest

# Ray reads all of these when it is imported, and its processes inherit them.
_home = tempfile.TemporaryDirectory(prefix="ray")
# Even with usage statistics off, Ray asks each cloud's metadata service where it runs, unless this file exists.
Path(_home.name, "ray_bootstrap_config.yaml").write_text("{}\n")
os.environ.update(
    HOME=_home.name,
    RAY_TMPDIR=_home.name,
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="none",  # it would still report that they are off; this is no address
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on any system: a node's address is loopback, found without a probe
    RAY_DATA_DISABLE_PROGRESS_BARS="1",
    RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S="300",  # the defaults take a busy machine for a dead one
    RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S="300",
)
os.environ.pop("RAY_ADDRESS", None)


@pytest.fixture(scope="session")
def cluster():
    """Each node has one core to give, so that two workers lie on different nodes."""
    import ray
    from ray.cluster_utils import Cluster

    nodes = Cluster()
    try:
        nodes.add_node(num_cpus=1, include_dashboard=False, no_monitor=True, include_log_monitor=False)
        nodes.add_node(num_cpus=1)
        ray.init(nodes.address, log_to_driver=False)
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"] * 2
        yield nodes
    finally:
        ray.shutdown()
        nodes.shutdown()
