"""Keeps notifications from reaching into the server's own network."""

from __future__ import annotations

import socket
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

import httpx

from kernelgauge.errors import UserError

_NAT64 = IPv6Network("64:ff9b::/96")


class PrivateAddressError(UserError):
    pass


def check_address(address: IPv4Address | IPv6Address) -> None:
    if not _is_public(address):
        raise PrivateAddressError(
            f"{address} is not a public address, and the server was started without --allow-private-destinations."
        )


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(int(address) % 2**32) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return _is_public(inner)
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


class PublicTransport(httpx.HTTPTransport):
    """Connects to the very addresses that it checked, so that a name cannot change its answer in between."""

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        url, name = request.url, request.url.raw_host.decode()
        try:
            found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise httpx.ConnectError(f"the name does not resolve ({error})") from error
        *others, last = addresses = [ip_address(entry[4][0]) for entry in found]
        for address in addresses:
            check_address(address)
        request.extensions["sni_hostname"] = name  # the certificate is checked against this
        for address in others:
            request.url = url.copy_with(host=str(address))
            try:
                return super().handle_request(request)
            except httpx.ConnectError:  # as on a host without IPv6
                continue
        request.url = url.copy_with(host=str(last))
        return super().handle_request(request)
