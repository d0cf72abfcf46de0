"""A real Kafka that asks for TLS, a SCRAM login and ACLs, and creates no topic by itself."""

import subprocess

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.support.broker import JavaBroker
from tests.support.needs import need_program
from tests.support.processes import free_port

PASSWORD = "correct-horse-battery"


def make_certificate(folder):
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=kafka -addext subjectAltName=IP:127.0.0.1"
    command = [need_program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, capture_output=True, check=True)
    return key, certificate


class SecuredBroker(JavaBroker):
    """`bootstrap_servers` is the administrator's open door, and `secured_servers` everybody else's."""

    def __init__(self, folder):
        super().__init__(folder)
        key, self.certificate = make_certificate(folder)
        (keystore := folder / "keystore.pem").write_text(key.read_text() + self.certificate.read_text())
        self.secured_servers = f"127.0.0.1:{free_port()}"
        for name in ("listeners", "advertised.listeners"):
            self.settings[name] += f",SASL_SSL://{self.secured_servers}"
        self.settings["listener.security.protocol.map"] += ",SASL_SSL:SASL_SSL"
        self.settings |= {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "auto.create.topics.enable": "false",
        }

    def start(self):
        super().start()
        self.admin = AdminClient({"bootstrap.servers": self.bootstrap_servers, "log_level": 0})

    def add_user(self, user, acls):
        """Each ACL is (resource, pattern, name, operation). Returns the user's --kafka-config file."""
        credential = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        upsertion = UserScramCredentialUpsertion(user, credential, PASSWORD.encode())
        self.admin.alter_user_scram_credentials([upsertion])[user].result()
        for kind, pattern, name, operation in acls:
            binding = AclBinding(
                ResourceType[kind.upper().replace("-", "_")],
                name,
                ResourcePatternType[pattern.upper()],
                f"User:{user}",
                "*",
                AclOperation[operation.replace("Configs", "_configs").upper()],
                AclPermissionType.ALLOW,
            )
            self.admin.create_acls([binding])[binding].result()
        (file := self.folder / f"{user}.properties").write_text(
            f"bootstrap.servers={self.secured_servers}\n"
            "security.protocol=SASL_SSL\n"
            f"ssl.ca.location={self.certificate}\n"
            "sasl.mechanism=SCRAM-SHA-512\n"
            f"sasl.username={user}\n"
            f"sasl.password={PASSWORD}\n"
        )
        return file
