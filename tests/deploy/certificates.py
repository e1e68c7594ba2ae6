"""A throwaway certificate authority, made with the commands that the manual shows."""

import shutil
import subprocess

from tests.docs.pages import blocks_of
from tests.needs import need


def make_certificates(folder, names="IP:127.0.0.1"):
    """Writes ca.pem, node.pem and node.key."""
    need(shutil.which("openssl"), "openssl")
    [script] = [b.code for b in blocks_of("docs/deploying.md") if "openssl req" in b.code]
    folder.mkdir(exist_ok=True)
    script = f"NAMES={names}\n" + script.partition("\n")[2]
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)
    return folder
