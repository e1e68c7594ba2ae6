"""The settings of WebHDFS."""

from typing import Literal

from howdah_common.conf.settings import Milliseconds, Seconds, Settings, setting


class WebHdfsSettings(Settings):
    redirect: Literal["auto", "datanode", "namenode"] = setting(
        "howdah.webhdfs.redirect",
        "auto",
        "Where WebHDFS clients send and fetch bytes. With auto it is a DataNode if the client "
        "calls the NameNode by its advertised address, and otherwise the NameNode itself, since a "
        "client behind a tunnel or a published port may reach nothing else.",
    )
    static_user: str | None = setting(
        "hadoop.http.staticuser.user",
        None,
        "The user of a WebHDFS request that names none. Unset, it is the NameNode's own.",
    )
    upload_idle_s: Seconds = setting(
        "howdah.webhdfs.upload.timeout",
        600,
        "Seconds that a WebHDFS upload may send nothing before it is dropped.",
        gt=0,
    )
    token_lifetime_ms: Milliseconds = setting(
        "dfs.namenode.delegation.token.max-lifetime",
        7 * 24 * 3600 * 1000,
        "Milliseconds for which a WebHDFS delegation token, or the URL of a redirect, is valid.",
        gt=0,
        lt=1 << 62,
    )
