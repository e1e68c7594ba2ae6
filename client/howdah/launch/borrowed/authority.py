"""A certificate authority for one run. Its key never leaves the client's memory."""

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, False, False, False)


class Authority:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.pem = self._sign(
            self._draft("authority", self._key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_SIGNS_CERTIFICATES, critical=True)
        )

    def issue(self, hosts: Sequence[str]) -> str:
        """Return a new key and its certificate, as one PEM text."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName(map(_alternative_name, hosts))
        certificate = self._sign(self._draft("daemon", key).add_extension(names, critical=False))
        form = serialization.PrivateFormat.PKCS8
        return key.private_bytes(_PEM, form, serialization.NoEncryption()).decode() + certificate

    def _draft(self, name: str, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        issuers = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return (
            x509.CertificateBuilder()
            .subject_name(x509.Name.from_rfc4514_string(f"CN=howdah {name}"))
            .issuer_name(x509.Name.from_rfc4514_string("CN=howdah authority"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))  # The nodes' clocks may lag.
            .not_valid_after(now + timedelta(days=365))
            .add_extension(own, critical=False)
            .add_extension(issuers, critical=False)
        )

    def _sign(self, draft: x509.CertificateBuilder) -> str:
        return draft.sign(self._key, hashes.SHA256()).public_bytes(_PEM).decode()


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())
