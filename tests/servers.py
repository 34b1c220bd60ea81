"""setsc's servers as real processes, on loopback."""

import re
import subprocess
from contextlib import contextmanager

from tests.support import SETSC


@contextmanager
def running(*arguments, program=SETSC, env=None):
    """The process, and the address that it printed."""
    command = [*program, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, **pipes) as process:
        try:
            found = (re.search(r"http://127\S+", line) for line in process.stdout)
            address = next(filter(None, found), None)
            assert address, process.stderr.read()
            yield process, address[0]
        finally:
            process.kill()
