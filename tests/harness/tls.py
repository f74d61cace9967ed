"""Certificate authorities and what they sign, made by the openssl command."""

import itertools
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
_numbers = itertools.count(1)


def openssl(*words, stdin=None):
    command = ["openssl", *map(str, words)]
    return subprocess.run(command, input=stdin, capture_output=True, check=True).stdout


@dataclass
class Identity:
    certificate: Path
    key: Path


class Authority:
    """`member` is a certificate for 127.0.0.1, good for serving and for connecting."""

    def __init__(self, folder):
        name = f"authority-{next(_numbers)}"
        self.folder = Path(folder) / name
        self.folder.mkdir(parents=True)
        self.certificate, self.key = self.folder / "ca.pem", self.folder / "ca.key"
        files = ["-keyout", self.key, "-out", self.certificate]
        usage = ["-addext", "keyUsage=keyCertSign"]
        openssl("req", "-x509", *NEW_KEY, "-nodes", "-subj", f"/CN={name}", *usage, *files)
        self.member = self.issue("member")

    def issue(self, name, address="127.0.0.1", days=30, password=None, subject=None, usage=None):
        """With days=-1 it has expired."""
        number = next(_numbers)
        made = Identity(self.folder / f"{number}.pem", self.folder / f"{number}.key")
        secret = ["-passout", f"pass:{password}"] if password else ["-nodes"]
        names = [
            "-subj",
            subject or f"/CN={name}",
            "-addext",
            f"subjectAltName=IP:{address},DNS:{name}",
        ]
        names += ["-addext", f"extendedKeyUsage={usage}"] if usage else []
        request = openssl("req", *NEW_KEY, *secret, *names, "-keyout", made.key)
        signer = ["-CA", self.certificate, "-CAkey", self.key, "-set_serial", number]
        rest = ["-days", days, "-copy_extensions", "copy", "-out", made.certificate]
        openssl("x509", "-req", *signer, *rest, stdin=request)
        return made

    def settings(self, mode="enforcing", identity=None):
        """For a node or a nameserver that serves and connects with mutual TLS."""
        identity = identity or self.member
        return {
            "tls.server.mode": mode,
            "tls.server.certPath": identity.certificate,
            "tls.server.keyPath": identity.key,
            "tls.server.trustCertPath": self.certificate,
            "tls.enable": True,
        }

    def context(self, identity=None):
        """For Connection(tls=...): trusts this authority, and shows the identity if given."""
        context = ssl.create_default_context(cafile=self.certificate)
        if identity:
            context.load_cert_chain(identity.certificate, identity.key)
        return context

    def environment(self):
        """For a gantry command that acts as a member."""
        return {
            "GANTRY_TLS_CA": self.certificate,
            "GANTRY_TLS_CERT": self.member.certificate,
            "GANTRY_TLS_KEY": self.member.key,
        }

    def java_options(self, identity=None):
        """For a driver's JVM, whose clients then use TLS and verify the servers."""
        values = {
            "tls.enable": "true",
            "tls.test.mode.enable": "false",
            "tls.client.authServer": "true",
            "tls.client.trustCertPath": self.certificate,
        }
        if identity:
            values["tls.client.certPath"] = identity.certificate
            values["tls.client.keyPath"] = identity.key
        return [f"-D{key}={value}" for key, value in values.items()]
