"""Which addresses a tenant's URL may reach."""

import ipaddress
from collections.abc import Iterable

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
# Not public, though `is_global` says so on some Python versions.
_SPECIAL = [ipaddress.ip_network(n) for n in ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "3fff::/20")]


def is_allowed(host: str, also: Iterable[Network] = ()) -> bool:
    """Whether this numeric address is public or inside one of the `also` networks."""
    address = _unwrapped(ipaddress.ip_address(host))
    return _is_public(address) or any(address in network for network in also)


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 one leads to, if it is a mapped, 6to4 or NAT64 form."""
    if isinstance(address, ipaddress.IPv4Address):
        return address
    if address in _NAT64:
        return ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: Address) -> bool:
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in n for n in _SPECIAL)
