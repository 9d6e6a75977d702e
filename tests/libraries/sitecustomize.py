"""No network for any process of these checks: some models download although told not to."""

import socket
import sys


def _refuse_the_network(event, arguments):
    is_lookup = event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
    if is_lookup or (event == "socket.connect" and arguments[0].family != socket.AF_UNIX):
        raise RuntimeError(f"these checks use no network: {event}{arguments}")


sys.addaudithook(_refuse_the_network)
