"""Runs a command, and kills it or stops the server at its Nth database round trip.

python -m tests.support.faults kill|stop-server N ARGUMENTS...     (N = 0 only counts them)
"""

import atexit
import os
import signal
import sys

import psycopg

from flarecast_ops.cli import main
from flarecast_ops.db.cluster import Cluster
from flarecast_ops.settings import load_settings

_, fault, fault_index, *arguments = sys.argv
round_trip_count = 0
original_wait = psycopg.Connection.wait


def count_round_trip(*args, **kwargs):
    global round_trip_count
    round_trip_count += 1
    if round_trip_count == int(fault_index) and fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if round_trip_count == int(fault_index):
        Cluster(load_settings().home).stop()
    return original_wait(*args, **kwargs)


psycopg.Connection.wait = count_round_trip
atexit.register(lambda: print(f"\n{round_trip_count}"))
sys.argv = ["flarecast-ops", *arguments]
main()
