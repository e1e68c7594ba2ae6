"""The properties that decide how a daemon is served, and how borrowed workers are set up."""

from howdah_common.conf.settings import Settings, setting

TLS_CERTIFICATE = "howdah.tls.certificate"
TLS_KEY = "howdah.tls.key"
TLS_CA = "howdah.tls.ca"


class TlsSettings(Settings):
    certificate_file: str | None = setting(
        TLS_CERTIFICATE,
        None,
        "A daemon's certificate chain, as a PEM file. With it, the daemon speaks only HTTPS.",
    )
    key_file: str | None = setting(
        TLS_KEY, None, "The certificate's private key, as a PEM file with no passphrase."
    )
    ca_file: str | None = setting(
        TLS_CA,
        None,
        "The authority that signed the daemons' certificates, as a PEM file. By default, the "
        "system's authorities are trusted.",
    )


TEMP_FOLDER = "howdah.borrow.temp.dir"
SCRATCH_FOLDER = "howdah.borrow.scratch.dir"
CLIENT_HOST = "howdah.borrow.host"
CLIENT_PORT = "howdah.borrow.port"


class BorrowSettings(Settings):
    temp_folder: str = setting(
        TEMP_FOLDER,
        "",
        "Where `cluster.temp()` lies with borrowed workers: a shared folder, or an object "
        "store's URL. By default, the current folder.",
    )
    scratch_folder: str = setting(
        SCRATCH_FOLDER,
        "",
        "The local folder in which each borrowed worker spills. It may name the worker's "
        "variables, as in `/scratch/$USER`. By default, Spark's local folder, or else `TMPDIR`.",
    )
    host: str = setting(
        CLIENT_HOST,
        "",
        "The name or address at which borrowed workers reach the client. By default, they try "
        "each of its IPv4 addresses.",
    )
    port: int = setting(
        CLIENT_PORT,
        0,
        "The port on which the client serves borrowed workers. 0 takes any that is free.",
        ge=0,
        le=65535,
    )
