"""Ports for services that take several in a row."""

import random
import socket
from contextlib import ExitStack, suppress


def free_ports(count=8):
    """The first of them. They lie below those that the system gives to outgoing connections."""
    while True:
        first = random.SystemRandom().randrange(20_000, 32_000)
        with suppress(OSError), ExitStack() as listeners:
            for port in range(first, first + count):
                listeners.enter_context(socket.create_server(("127.0.0.1", port)))
            return first
