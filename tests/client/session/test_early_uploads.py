"""Output that goes to S3 before its task has ended."""

from tests.outside.proxy import proxy_to


def test_a_main_part_goes_up_while_its_task_runs(s3, run, write, tmp_path):
    job = f"""
        import os, time
        from howdah import Job

        def mapper(line):
            while line == "last" and not os.path.exists({str(tmp_path / "sent")!r}):
                time.sleep(0.01)
            assert line != "bad"
            yield line, 1

        job = Job(mapper=mapper)
    """
    lines = "".join(f"{n:01000}\n" for n in range(15_000))
    write({"job.py": job, "good": f"{lines}last\n", "bad": f"{lines}bad\n"})
    whole = ["--split-size", "100000000"]
    with proxy_to(s3.server.endpoint) as proxy:
        far = {"AWS_ENDPOINT_URL": proxy.url}
        proxy.fault = lambda r: (tmp_path / "sent").touch() if "partNumber" in r.query else None
        run("job.py", "good", f"{s3.url}/out", *whole, **far)
        part = s3.get("out/part-00000")
        assert part.decode() == f"{lines}last\n".replace("\n", "\t1\n")
        assert sum(r.sent_bytes for r in proxy.requests) < len(part) + 10_000
        assert (
            "AssertionError"
            in run("job.py", "bad", f"{s3.url}/failed", *whole, code=1, **far).stderr
        )
        assert s3.names() == ["out/_SUCCESS", "out/part-00000"] and s3.open_uploads() == []
