"""Each refusal names its cause and the next step, and never a credential."""

import pytest

from howdah_common.errors import HowdahError
from howdah_engine.plan.listing import match_input
from tests.outside.s3 import KEY, SECRET, STRANGER_KEY, STRANGER_SECRET

STRANGER = {"AWS_ACCESS_KEY_ID": STRANGER_KEY, "AWS_SECRET_ACCESS_KEY": STRANGER_SECRET}


def refusal(fs, path):
    with pytest.raises(HowdahError) as caught:
        match_input(fs, path)
    said = str(caught.value)
    assert not any(secret in said for secret in (KEY, SECRET, *STRANGER.values(), "hunter2"))
    return said


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"AWS_ACCESS_KEY_ID": ""}, "no credentials for S3. Set AWS_ACCESS_KEY_ID"),
        ({"AWS_SECRET_ACCESS_KEY": ""}, "missing: AWS_SECRET_ACCESS_KEY"),
        ({"AWS_PROFILE": "nobody"}, "profile (nobody) could not be found"),
        ({"AWS_ACCESS_KEY_ID": "hunter2"}, "not accept this machine's credentials (InvalidAcc"),
        ({"AWS_SECRET_ACCESS_KEY": "hunter2"}, "not accept this machine's credentials (Signature"),
        ({"AWS_ACCESS_KEY_ID": "hunter2\n"}, "line break"),
        (STRANGER, "denies that to this machine's credentials. Ask"),
        ({"AWS_ENDPOINT_URL": "http://ada:hunter2@127.0.0.1:1"}, "127.0.0.1:1 does not answer"),
        ({"AWS_ENDPOINT_URL": "https://127.0.0.1:8333"}, "whether it speaks http or https"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:8080"}, "does not answer as S3 does"),
        ({"AWS_ENDPOINT_URL": "hunter2"}, "endpoint or region is not valid"),
        ({"AWS_REGION": "not a region"}, "endpoint or region is not valid"),
    ],
)
def test_a_wrong_setting(fs, s3, monkeypatch, variables, said):
    path = s3.put("a", "x")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert said in refusal(fs, path)


def test_a_wrong_bucket_path_or_region(fs, s3, proxy):
    assert "has no bucket no-lake. Check" in refusal(fs, "s3://no-lake/raw")
    assert "has no bucket no-lake. Check" in refusal(fs, "s3://no-lake/*.csv")
    assert "does not exist. Check the path" in refusal(fs, f"{s3.url}/raw")
    proxy.fault = lambda _: (400, "AuthorizationHeaderMalformed")
    assert "not in the region us-east-1" in refusal(fs, f"{s3.url}/raw")
