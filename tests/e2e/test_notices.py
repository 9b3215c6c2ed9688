"""Notices are data, are printed once, and are all in the manual."""

import re
import subprocess

from support.processes import JITSCOPE, ROOT, jitscope, report


def test_a_notice_has_a_kind_and_fields_and_is_printed_once(lab):
    folder = lab.folder()
    command = [JITSCOPE, "record", "-o", folder, "--probe", "libnowhere:f", "--", "true"]
    terminal = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    document = report(folder, "module")
    wanted = {"kind": "library_not_loaded", "symbol": "f", "library": "libnowhere"}
    text = document["notices"][document["notice_details"].index(wanted)]
    assert len(document["notices"]) == len(document["notice_details"])
    assert "libnowhere" in text
    assert terminal.count(text) == 1
    assert jitscope("report", folder).stdout.count(text) == 1


def test_the_manual_lists_each_kind_that_the_source_gives():
    source = "".join(path.read_text() for path in ROOT.glob("user/**/*.c"))
    given = set(re.findall(r'(?:notice\w*|NOTE)\([^";{]*?"([a-z]+_[a-z_]+)[ a-z_-]*",\s*"', source))
    listed = set(re.findall(r"^\| `(\w+)`", (ROOT / "docs/notices.md").read_text(), re.M))
    assert len(given) > 40
    assert given - listed == set()
    assert [kind for kind in listed if f'"{kind}' not in source] == []
