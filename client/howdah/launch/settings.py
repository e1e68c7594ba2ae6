"""The properties that decide how a daemon is served."""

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
