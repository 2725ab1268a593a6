import pytest

from flarecast_ops.errors import UnavailableError
from flarecast_ops.web.server import open_listener


def test_port_in_use_error_names_setting():
    with (
        open_listener("127.0.0.1", 0) as listener,
        pytest.raises(UnavailableError, match="FLARECAST_WEB_PORT"),
    ):
        open_listener(*listener.getsockname())
