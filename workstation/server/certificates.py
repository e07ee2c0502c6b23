"""Builds the site's X.509 certificates: the CA's in its three forms, and the server's."""

import ipaddress
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

SERVER_CERTIFICATE_LIFETIME = timedelta(days=365)  # Apple's platforms reject more than 825 days.
CLOCK_SKEW_MARGIN = timedelta(days=2)
CA_VALIDITY_PERIOD = (datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC))
# Always permitted, so that a new DHCP lease or VPN interface does not invalidate the CA in every browser.
PRIVATE_NETWORKS = [
    ipaddress.ip_network(network)
    for network in ("10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
]

CertificateAndKey = tuple[x509.Certificate, ec.EllipticCurvePrivateKey]


def create_ca(name: x509.Name | None = None) -> CertificateAndKey:
    """Create a key and its self-signed CA certificate, which never expires. `name` defaults to a new one."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = name or _build_x509_name(f"Skypicket site {secrets.token_hex(4)}")
    return _create_ca_builder(name, key, key).sign(key, hashes.SHA256()), key


def issue_link_certificate(old_ca: CertificateAndKey, new_ca: CertificateAndKey) -> x509.Certificate:
    """Certify the key of `new_ca` with that of `old_ca`, for clients that trust only the old one.

    The two must have the same name: RFC 5280 exempts such a certificate from the path length limit.
    """
    (old_certificate, old_key), (_, new_key) = old_ca, new_ca
    return _create_ca_builder(old_certificate.subject, new_key, old_key).sign(old_key, hashes.SHA256())


def issue_constrained_ca_certificate(
    ca: CertificateAndKey, names: Sequence[x509.GeneralName]
) -> x509.Certificate:
    """Return a certificate of `ca` that can vouch only for TLS servers with `names` or a private address."""
    certificate, key = ca
    constraints = x509.NameConstraints(list_permitted_subtrees(names), None)
    builder = (
        _create_ca_builder(certificate.subject, key, key)
        .add_extension(constraints, critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    return builder.sign(key, hashes.SHA256())


def list_permitted_subtrees(names: Sequence[x509.GeneralName]) -> list[x509.GeneralName]:
    """Return the name constraints for `names`. A type of name without any would be unrestricted."""
    subtrees: list[x509.GeneralName] = [x509.DNSName("localhost"), *map(x509.IPAddress, PRIVATE_NETWORKS)]
    for name in names:
        if not isinstance(name, x509.IPAddress):
            subtrees.append(name)
        elif not any(name.value in network for network in PRIVATE_NETWORKS):
            subtrees.append(x509.IPAddress(ipaddress.ip_network(name.value)))
    return list(dict.fromkeys(subtrees))


def issue_server_certificate(
    names: Sequence[x509.GeneralName], ca: CertificateAndKey, now: datetime
) -> CertificateAndKey:
    key, (issuer, issuer_key) = ec.generate_private_key(ec.SECP256R1()), ca
    validity_period = now - CLOCK_SKEW_MARGIN, now + SERVER_CERTIFICATE_LIFETIME
    builder = (
        _create_builder(
            _build_x509_name("Skypicket workstation"), key, issuer.subject, issuer_key, validity_period
        )
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
    )
    return builder.sign(issuer_key, hashes.SHA256()), key


def parse_general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name.encode("idna").decode().rstrip("."))


def _create_ca_builder(
    name: x509.Name, key: ec.EllipticCurvePrivateKey, issuer_key: ec.EllipticCurvePrivateKey
) -> x509.CertificateBuilder:
    ca_key_usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    return (
        _create_builder(name, key, name, issuer_key, CA_VALIDITY_PERIOD)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(ca_key_usage, critical=True)
    )


def _create_builder(
    subject: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    issuer: x509.Name,
    issuer_key: ec.EllipticCurvePrivateKey,
    validity_period: tuple[datetime, datetime],
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), *validity_period
        )
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()), critical=False
        )
    )


def _build_x509_name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
