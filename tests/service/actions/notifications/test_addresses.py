"""Nothing here opens a connection."""

import socket
from ipaddress import ip_address

import httpx
import pytest

from kernelgauge_service.actions.notifications.sending import (
    Message,
    PrivateAddressError,
    check_address,
    refuse_private_literal,
    send,
)
from kernelgauge_service.errors import RefusalError

PUBLIC, PUBLIC_6 = "93.184.216.34", "2606:2800:220:1::1"
MESSAGE = Message("slack", "https://hooks.example.org:8443/a", None, "msg_1", "{}")


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "169.254.1.1", "224.0.0.1"),
        *("255.255.255.255", "::", "::1", "fe80::1", "fd00::1", "fec0::1", "ff0e::1"),
        *("::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::"),
    ],
)
def test_an_inner_address_is_refused_in_any_wrapping(address):
    with pytest.raises(PrivateAddressError, match="--allow-private-destinations"):
        check_address(ip_address(address))


def test_only_a_private_literal_is_refused_when_it_is_added():
    for host in (PUBLIC, f"[{PUBLIC_6}]", f"[::ffff:{PUBLIC}]", f"[64:ff9b::{PUBLIC}]", "hooks.example.org"):
        assert refuse_private_literal(f"https://{host}/a") is None
    with pytest.raises(RefusalError, match=r"url: 10\.0\.0\.1 is not a public address"):
        refuse_private_literal("https://10.0.0.1/a")


@pytest.fixture
def network(monkeypatch):
    """Set what the name resolves to, and get a list of the requests that would have left."""
    sent = []

    def handle_request(_, request):
        sent.append((str(request.url), request.headers["host"], request.extensions["sni_hostname"]))
        if ":" in request.url.host:
            raise httpx.ConnectError("no route")
        return httpx.Response(200)

    def resolve_to(*addresses):
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(0, 0, 0, "", (one, 0)) for one in addresses])
        return sent

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", handle_request)
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.invalid")
    return resolve_to


def test_a_name_with_any_private_address_is_refused_for_good(network):
    sent = network(PUBLIC, "10.0.0.1")
    answer = send(MESSAGE, allow_private=False)
    assert (sent, answer.final, answer.detail.split()[0]) == ([], True, "10.0.0.1")


def test_the_checked_addresses_are_the_ones_connected_to(network):
    sent = network(PUBLIC_6, PUBLIC)
    assert send(MESSAGE, allow_private=False).delivered
    names = ("hooks.example.org:8443", "hooks.example.org")
    assert sent == [(f"https://[{PUBLIC_6}]:8443/a", *names), (f"https://{PUBLIC}:8443/a", *names)]
