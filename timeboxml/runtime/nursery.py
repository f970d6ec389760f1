"""The process that workers are forked from.

It imports the libraries once and never computes, so a fork is safe from OpenMP and a killed
worker is replaced in milliseconds. When its parent goes, by any means, it kills every worker.
"""

from __future__ import annotations

import gc
import importlib
import os
import pickle
import signal
import socket
import warnings
from multiprocessing.connection import Connection

from timeboxml.errors import one_line
from timeboxml.runtime.clock import Stopwatch
from timeboxml.runtime.jobs import Job, Outcome, Status
from timeboxml.runtime.shared import map_shared


def serve(control_descriptor: int, data_descriptor: int, modules: list[str]) -> None:
    try:
        warnings.simplefilter("ignore")
        for module in modules:
            importlib.import_module(module)
        gc.freeze()  # Otherwise each worker's collector copies the libraries' pages.
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        control = socket.socket(fileno=control_descriptor)
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            if os.fork() == 0:
                try:
                    control.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    _work(Connection(descriptors[0]), data_descriptor)
                finally:
                    os._exit(0)
            os.close(descriptors[0])
    finally:
        os.killpg(0, signal.SIGKILL)


def _work(connection: Connection, data_descriptor: int) -> None:
    shared = map_shared(data_descriptor)
    connection.send(os.getpid())
    while True:
        connection.send_bytes(_run(connection.recv_bytes(), shared))


def _run(request: bytes, shared: object) -> bytes:
    watch = Stopwatch()
    try:
        job: Job = pickle.loads(request)
        value = job.function(shared, *job.arguments)
        return pickle.dumps(Outcome(Status.OK, value, watch.seconds), protocol=5)
    except Exception as error:  # Whatever a learner raises is a failed trial.
        status = Status.MEMORY if isinstance(error, MemoryError) else Status.ERROR
        return pickle.dumps(Outcome(status, None, watch.seconds, one_line(error)))
