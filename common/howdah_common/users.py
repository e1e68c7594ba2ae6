"""Who is calling."""

import getpass
import os


def current_user() -> str:
    try:
        return os.environ.get("HADOOP_USER_NAME") or getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return str(os.getuid())


def home_folder(user: str) -> str:
    return f"/user/{user}"
