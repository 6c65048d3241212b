"""The settings that keep Ray on loopback. These tests do not start Ray."""

import os

import pytest

from flexray.errors import InputError
from flexray.execution.ray.addresses import parse_address


def test_private_environment_has_a_new_token_and_is_restored(monkeypatch):
    from flexray.execution.ray.cluster import set_ray_environment

    monkeypatch.setenv("RAY_AUTH_TOKEN", "user-token")
    original_environment = dict(os.environ)
    with set_ray_environment(is_private=True):
        assert len(os.environ["RAY_AUTH_TOKEN"]) == 64
        assert os.environ["RAY_AUTH_MODE"] == "token"
        assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
        assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert dict(os.environ) == original_environment


@pytest.mark.fast
@pytest.mark.parametrize("address", ["localhost", ":6379", "localhost:65536", "localhost:port"])
def test_malformed_address_is_rejected(address):
    with pytest.raises(InputError, match="HOST:PORT"):
        parse_address(address)
