"""Runs a test job: run.py MODULE.FUNCTION [ARGUMENT...]

A job is a generator. Each value that it yields is printed as JSON, and it goes on when a line comes
on stdin. Its first part sets up and compiles, so that a test can attach after that.
"""

import importlib
import json
import sys

if __name__ == "__main__":
    module, function = sys.argv[1].rsplit(".", 1)
    for result in getattr(importlib.import_module(module), function)(*sys.argv[2:]):
        print(json.dumps(result), flush=True)
        sys.stdin.readline()
