"""The user's proxy and certificate authorities, for every HTTP client."""

import functools
import os
import ssl
import urllib.request
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def proxy_for(url: str) -> str | None:
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or is_loopback(url) or urllib.request.proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    for entry in proxies.get("no", "").split(","):
        with suppress(ValueError):  # urllib has matched the names; this is for ranges, which it does not know
            if ip_address(parts.hostname or "") in ip_network(entry.strip(), strict=False):
                return None
    scheme, _, address = proxy.rpartition("://")
    return f"{'socks5' if scheme == 'socks' else scheme or 'http'}://{address}"  # GNOME writes socks://


def tls_context() -> ssl.SSLContext:
    """Takes tens of milliseconds the first time. Raises `OSError` if SSL_CERT_FILE cannot be loaded."""
    return _context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@functools.cache
def _context(file: str | None, folder: str | None) -> ssl.SSLContext:
    import certifi
    import truststore

    if file or folder:
        return ssl.create_default_context(cafile=file or None, capath=folder or None)
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(certifi.where())  # a slim container has no store of its own
    return context
