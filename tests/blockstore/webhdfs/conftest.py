from tests.client.store_fixtures import *  # noqa: F403
