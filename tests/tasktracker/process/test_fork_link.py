import os
import socket

from howdah_tasktracker.process.fork_link import blocking_pair


def test_a_drivers_default_timeout_does_not_reach_the_sockets_that_attempts_get():
    socket.setdefaulttimeout(5)
    try:
        near, far = blocking_pair()
    finally:
        socket.setdefaulttimeout(None)
    with near, far:
        assert os.get_blocking(near.fileno()) and os.get_blocking(far.fileno())
