"""The access policy: allowed host names and the authentication method.

The CLI imports this module before it starts the server, so it must not import FastAPI.
"""

import ipaddress
import socket
from dataclasses import dataclass, field

from rulegen.errors import SettingsError

LOOPBACK_HOSTNAMES = ("localhost", "127.0.0.1", "::1")
LOOPBACK_NETWORKS = ("127.0.0.0/8", "::1")

IPNetwork = ipaddress.IPv4Network | ipaddress.IPv6Network


@dataclass(frozen=True)
class AccessPolicy:
    """Without `local_reviewer` or `proxy_header`, users authenticate with a password."""

    allowed_hosts: frozenset[str] = frozenset(LOOPBACK_HOSTNAMES)
    local_reviewer: str | None = None
    proxy_header: str | None = None
    trusted_proxy_networks: list[IPNetwork] = field(default_factory=list)
    shows_pictures: bool = False
    """Whether browsers may load product pictures from the hosts that the catalogue names."""

    @property
    def requires_password(self) -> bool:
        return not (self.local_reviewer or self.proxy_header)

    def is_trusted_proxy(self, address: str) -> bool:
        """Return whether the client `address` is in `trusted_proxy_networks`."""
        peer = _parse_ip_address(address)
        return peer is not None and any(peer in network for network in self.trusted_proxy_networks)

    def resolve_client_address(self, peer_address: str, forwarded_for: str) -> str:
        """Return the address that sent a request, through any trusted proxies.

        Each proxy appends its peer to `forwarded_for`, the X-Forwarded-For header, so entries
        before the last untrusted one may be forged.
        """
        address = peer_address
        for entry in reversed(forwarded_for.split(",")):
            forwarded_address = _parse_ip_address(parse_hostname(entry.strip()))
            if forwarded_address is None or not self.is_trusted_proxy(address):
                break
            address = str(forwarded_address)
        return address


def build_access_policy(
    host: str,
    reviewer: str,
    has_accounts: bool,
    allowed_hosts: list[str] | None = None,
    proxy_header: str | None = None,
    proxy_addresses: list[str] | None = None,
) -> AccessPolicy:
    """Return the policy for a server that listens on `host`.

    Raise `SettingsError` if another machine could use the app without authentication.
    """
    hostnames = frozenset(
        map(
            parse_hostname,
            [*LOOPBACK_HOSTNAMES, *_list_bound_hostnames(host), *(allowed_hosts or [])],
        )
    )
    try:
        proxies = list(map(ipaddress.ip_network, proxy_addresses or LOOPBACK_NETWORKS))
    except ValueError as error:
        raise SettingsError(f"--proxy-address: {error}. Write it as 10.0.0.0/24.") from None
    if proxy_header or has_accounts:
        return AccessPolicy(hostnames, proxy_header=proxy_header, trusted_proxy_networks=proxies)
    if proxy_addresses:
        raise SettingsError(
            "--proxy-address needs accounts, or --proxy-header, the header with the user's name."
        )
    if external_hosts := [
        name for name in [host, *(allowed_hosts or [])] if not _is_loopback(name)
    ]:
        raise SettingsError(
            f"Other machines could reach the app as {external_hosts[0] or 'any address'}, so "
            "people must sign in. Add accounts with `rulegen accounts add NAME`, or put it behind "
            "a proxy that signs people in and give --proxy-header."
        )
    return AccessPolicy(hostnames, local_reviewer=reviewer)


def parse_hostname(host: str) -> str:
    """Return `host` in lower case, without a scheme, a port or brackets."""
    host = host.lower().split("://")[-1].removesuffix("/")
    if _parse_ip_address(host):
        return host
    name, colon, port = host.rpartition(":")
    return (name if colon and port.isdigit() else host).strip("[]")


def _list_bound_hostnames(host: str) -> list[str]:
    """Return `host`, or this machine's name and addresses if `host` is a wildcard address."""
    address = _parse_ip_address(host)
    if address is None or not address.is_unspecified:
        return [host]
    import psutil

    interface_addresses = [
        entry.address
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if _parse_ip_address(entry.address)
    ]
    return [socket.gethostname(), *interface_addresses]


def _is_loopback(host: str) -> bool:
    address = _parse_ip_address(parse_hostname(host))
    return parse_hostname(host) == "localhost" or (address is not None and address.is_loopback)


def _parse_ip_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Return `text` as an IP address, or None. An IPv4-mapped address becomes IPv4."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
