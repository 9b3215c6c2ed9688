"""The flame graph in a real browser."""

import html
import re
import shutil
import subprocess
import sys

import pytest
from support.processes import jitscope

HOSTILE = "</script><script>document.title='broken'</script><!--"
JOB = f"""
import time, jax, jax.numpy as jnp
@jax.jit
def step(x):
    with jax.named_scope({HOSTILE.replace("/", "|")!r}):
        return x @ x
def caller():
    step(jnp.eye(500)).block_until_ready()
caller.__code__ = caller.__code__.replace(co_qualname={HOSTILE!r})
caller()
print(0, flush=True), input()
end = time.process_time() + 1
while time.process_time() < end:
    caller()
print(1, flush=True), input()
"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_it_reads_from_caller_to_native_code_and_keeps_text_as_text(lab, tmp_path):
    folder, _ = lab.record_part(lab.start([sys.executable, "-c", JOB]), "--no-export")
    jitscope("export", folder, "--format", "flamegraph")
    # With a network namespace of its own, the browser can reach nothing.
    command = ["unshare", "--net", "chromium", "--headless", "--no-sandbox", "--dump-dom"]
    command += [f"--user-data-dir={tmp_path}", (folder / "flamegraph.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout

    assert "<title>jitscope flame graph</title>" in page
    boxes = re.findall(r'<div class="(\w+)" style="top: (\d+)px;[^>]*>([^<]*)</div>', page)
    module = next(n for n, (_, _, text) in enumerate(boxes) if text == "jit(step)")
    # What jnp.eye ran is a sibling, and is listed first whenever it is wider.
    parent = next(box for box in reversed(boxes[:module]) if int(box[1]) < int(boxes[module][1]))
    kinds, tops, texts = zip(parent, *boxes[module : module + 4], strict=True)
    assert kinds == ("python", "module", "scope", "op", "native")
    assert list(tops) == sorted(set(tops), key=int)
    assert html.unescape(texts[0]).startswith(HOSTILE)
    assert html.unescape(texts[2]) == HOSTILE.replace("/", "|")
