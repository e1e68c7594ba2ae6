from tests.jobtracker.web_fixtures import *  # noqa: F403
