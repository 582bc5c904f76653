"""Keeps the test process, and the servers in its threads, from reaching any other machine."""

import socket
import ssl
import sys
from contextlib import suppress
from functools import cache
from ipaddress import ip_address

_OWN_NAMES = (None, "", "localhost", socket.gethostname())


def is_this_machine(host):
    host = host.decode() if isinstance(host, bytes) else host
    with suppress(ValueError):
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    return host in _OWN_NAMES


def refuse_other_machines():
    """Returns a list, to which each refused host is added."""
    refused = []

    def check(event, arguments):
        if event == "socket.getaddrinfo":
            host = arguments[0]
        elif event == "socket.connect" and isinstance(arguments[1], tuple):
            host = arguments[1][0]
        else:
            return
        if not is_this_machine(host):
            refused.append(host)
            raise OSError(f"tests stay on this machine, and {host!r} is another")

    sys.addaudithook(check)
    return refused


def load_certificates_once():
    """Each httpx client would load them again, which takes longer than most tests."""
    ssl.create_default_context = cache(ssl.create_default_context)
