"""Progress and results, as a real Jupyter kernel sends them to a notebook."""

from jupyter_client.manager import start_new_kernel

from tests.commandline import environment

CELL = """
import howdah, os, time

def mapper(text):
    while not os.path.exists({gate!r}):
        time.sleep(0.01)
    yield text, "$1 & $2"

cluster = howdah.connect()
job = howdah.Job(mapper=mapper, name="<b>bold</b>")
cluster.run(job, howdah.Records(["<script>alert(1)</script>"] * 11), cluster.temp())
"""


def test_a_job_shows_live_progress_and_its_result_is_a_table(tmp_path):
    gate, messages = tmp_path / "open", []

    def receive(message):
        messages.append((message["msg_type"], message["content"]))
        if message["msg_type"] == "update_display_data" and "0/1 tasks" in str(message["content"]):
            gate.touch()  # So the job ends only if its progress is shown while it runs.

    env = environment(IPYTHONDIR=tmp_path / "ipython")
    manager, kernel = start_new_kernel(cwd=str(tmp_path), env=env)
    try:
        cell = CELL.format(gate=str(gate))
        reply = kernel.execute_interactive(cell, output_hook=receive, timeout=120)
        kernel.execute_interactive("cluster.close()", timeout=60)
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]
    *progress, table = [content for _, content in messages if "data" in content]
    assert len({content["transient"]["display_id"] for content in progress}) == 1
    assert "<progress" in progress[0]["data"]["text/html"]
    assert "&lt;b&gt;bold&lt;/b&gt;" in progress[-1]["data"]["text/html"]
    assert "succeeded" in progress[-1]["data"]["text/plain"]
    html = table["data"]["text/html"]
    assert html.count("<td>&lt;script&gt;alert(1)&lt;/script&gt;</td><td>$1 &amp; $2</td>") == 10
    assert "<th>key</th><th>value</th>" in html and "the first 10" in html
    assert not any("<b>" in content["data"]["text/html"] for content in progress)
    assert "stream" not in dict(messages)
