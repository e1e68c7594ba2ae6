from tests.client.conftest import *  # noqa: F403
