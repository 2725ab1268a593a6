"""Import drms without its logging side effect. Import this before sunpy, which also imports drms.

On import, drms enables INFO logging for every library unless the root logger has a handler.
"""

import logging

logging.root.addHandler(_temporary_handler := logging.NullHandler())
import drms  # noqa: E402

logging.root.removeHandler(_temporary_handler)

__all__ = ["drms"]
