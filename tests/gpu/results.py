"""What the checks on a GPU share: their options, their log and their verdict."""

import argparse
import json
import signal
import subprocess
import sys
import tarfile
import time
from collections import Counter
from pathlib import Path

from processes import end, running

TIME_LIMIT = 280  # seconds for a run's checks, which leaves 20 of its 5 minutes for the archive
ARCHIVE = "captures.tar.gz"


def make_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("jitscope")
    parser.add_argument("out", type=Path, help="the results go into a new folder in this one")
    parser.add_argument("--seconds", type=float, default=3, help="of each recording")
    parser.add_argument("checks", nargs="*", help="by default, all")
    return parser


def time_is_up(*_):
    raise TimeoutError("the check took too long")


def is_worth_keeping(path):
    """`jitscope export` makes the rest of a recording's folder again."""
    is_export = any((folder / "capture.jscope").exists() for folder in path.parents)
    return path.is_file() and (path.name == "capture.jscope" or not is_export)


class Results:
    """A subclass has start_job(), which sets `job`."""

    def __init__(self, options, prefix):
        self.deadline, self.job = time.monotonic() + TIME_LIMIT, None
        self.jitscope, self.seconds, self.results = options.jitscope, options.seconds, Counter()
        self.out = options.out.resolve() / time.strftime(f"{prefix}-%Y%m%d-%H%M%S")
        self.out.mkdir(parents=True)
        with running(["timeout", 30, self.jitscope, "doctor"], self.out / "doctor.log") as doctor:
            self.has_bpf = doctor.wait() == 0

    def say(self, result, text):
        self.results[result] += 1
        with open(self.out / "results.log", "a") as log:
            for file in (sys.stdout, log):
                print(f"{result:8}{text}", file=file, flush=True)

    def expect(self, holds, text):
        self.say("ok" if holds else "FAILED", text)

    def report(self, folder, view):
        command = [self.jitscope, "report", folder, "--by", view, "--json"]
        return json.loads(subprocess.check_output(command))

    def attempt(self, name, check, limit):
        """A failure does not stop the next check, which gets a new job."""
        if (left := int(self.deadline - time.monotonic())) < 1:
            self.say("FAILED", "there was no time left for it")
            return
        signal.signal(signal.SIGALRM, time_is_up)
        signal.alarm(min(left, limit))
        try:
            if not self.job:
                self.start_job()
            check(self.out / name)
        except Exception as error:
            self.say("FAILED", f"{type(error).__name__}: {error}")
            self.stop_job()
        finally:
            signal.alarm(0)

    def stop_job(self):
        if self.job:
            end(self.job.process)
        self.job = None

    def pack(self):
        """The latest run for JAX and the latest for PyTorch share one archive."""
        top = self.out.parent
        with tarfile.open(top / ARCHIVE, "w:gz", compresslevel=1) as archive:
            for prefix in ("jax", "torch"):
                for run in sorted(top.glob(f"{prefix}-*-*"))[-1:]:
                    for path in filter(is_worth_keeping, sorted(run.rglob("*"))):
                        archive.add(path, path.relative_to(top))
        return top / ARCHIVE

    def finish(self):
        self.stop_job()
        totals = ", ".join(f"{self.results[r]} {r.lower()}" for r in ("ok", "FAILED", "skipped"))
        print(f"{totals}. Captures and logs are in {self.out}, and packed in {self.pack()}")
