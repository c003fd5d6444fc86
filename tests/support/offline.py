"""Run harflow commands, given as JSON, where making a network socket ends the process.

The kernel enforces it (seccomp), so it holds for compiled libraries and child processes too.
"""

import ctypes
import json
import platform
import socket
import struct
import sys

SOCKET_CALLS = {"x86_64": 41, "aarch64": 198}
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, KILL = 0x7FFF0000, 0x80000000
CALL, FIRST_ARGUMENT = 0, 16
NO_NEW_PRIVILEGES, SECCOMP, FILTER = 38, 22, 2


def disable_network():
    import urllib3  # noqa: F401  On import it makes a socket, to learn whether IPv6 exists.

    rules = [
        (LOAD, 0, 0, CALL),
        (JUMP_IF_EQUAL, 0, 3, SOCKET_CALLS[platform.machine()]),
        (LOAD, 0, 0, FIRST_ARGUMENT),
        (JUMP_IF_EQUAL, 2, 0, socket.AF_INET),
        (JUMP_IF_EQUAL, 1, 0, socket.AF_INET6),
        (RETURN, 0, 0, ALLOW),
        (RETURN, 0, 0, KILL),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    program, prctl = struct.pack("HP", len(rules), ctypes.addressof(code)), ctypes.CDLL(None).prctl
    assert prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0) == prctl(SECCOMP, FILTER, program, 0, 0) == 0


if __name__ == "__main__":
    disable_network()
    from harflow.cli import app

    for arguments in json.loads(sys.argv[1]):
        assert not app(arguments, standalone_mode=False), arguments
    print("finished", flush=True)
    socket.socket()  # Shows that the rule was in force.
