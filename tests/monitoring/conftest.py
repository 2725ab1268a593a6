from tests.support.service import service  # noqa: F401
