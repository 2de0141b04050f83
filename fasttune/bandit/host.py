"""The process that workers are forked from: `python -m fasttune.bandit.host SOCKET [MODULE]...`.

It imports once, so that a worker that had to be killed is replaced in milliseconds. Forking the
caller could hang in OpenMP, and `multiprocessing` would run an unguarded script again.
"""

import gc
import logging
import os
import pickle
import signal
import socket
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection

import cloudpickle


def main(control: socket.socket, modules: list[str]) -> None:
    control.setblocking(True)
    gc.disable()  # Imports make many objects and no garbage.
    for module in ("fasttune.compiling", *modules):
        with suppress(Exception):  # The worker will say what is wrong, when it needs the module.
            import_module(module)
    if any(
        module.startswith(("fasttune.linear.", "fasttune.text.", "fasttune.bandit.learners."))
        for module in modules
    ):
        _start_numba()
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        if not os.fork():
            control.close()
            try:
                _serve(Connection(descriptors[0]))
            finally:
                os._exit(0)
        os.close(descriptors[0])
    os.killpg(0, signal.SIGKILL)  # The caller is gone, perhaps killed: leave no worker behind.


def _start_numba() -> None:
    """Each new worker would otherwise spend a third of a second of its first trial on this."""
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()


def _serve(caller: Connection) -> None:
    """Take a pickled object, and then answer calls of its methods."""
    from fasttune.compiling import Watcher

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    logging.getLogger("fasttune").disabled = True
    warnings.simplefilter("ignore")  # A search is bound to try poor settings.
    caller.send(("done", os.getpid()))
    served = None
    with Watcher(lambda started: caller.send(("compiling", started))).listening():
        while True:
            request = caller.recv_bytes()
            try:
                if served is None:
                    served, answer = pickle.loads(request), None
                else:
                    method, arguments = pickle.loads(request)
                    answer = getattr(served, method)(*arguments)
                reply = cloudpickle.dumps(("done", answer))
            except Exception as error:
                reply = pickle.dumps(("failed", f"{type(error).__name__}: {error}"))
            caller.send_bytes(reply)
            del request, reply


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
