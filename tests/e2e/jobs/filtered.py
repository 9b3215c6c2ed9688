"""Runs a command under a seccomp filter that, like Docker's and systemd's, kills for nothing."""

import ctypes
import os
import struct
import sys


def install_filter(program):
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in program))
    libc = ctypes.CDLL(None)
    no_new_privileges, seccomp, set_filter, all_threads = 38, 317, 1, 1
    assert libc.prctl(no_new_privileges, 1, 0, 0, 0) == 0
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    assert libc.syscall(seccomp, set_filter, all_threads, header) == 0


if __name__ == "__main__":
    load, equal, done = 0x20, 0x15, 0x06
    reboot, allow, refuse = 169, 0x7FFF0000, 0x00050001
    install_filter(
        [(load, 0, 0, 0), (equal, 1, 0, reboot), (done, 0, 0, allow), (done, 0, 0, refuse)]
    )
    os.execvp(sys.argv[1], sys.argv[1:])
