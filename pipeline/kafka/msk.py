"""Amazon MSK with IAM takes a signed token through OAUTHBEARER, which a client gets only from a callback.

Users ask for it with the lines that AWS documents for Java, so that one file serves both kinds of client.
"""

import logging
import os
import re
import time
from collections.abc import Mapping

from awoe.core.errors import UserError

log = logging.getLogger(__name__)

_MECHANISM, _JAAS = "sasl.mechanism", "sasl.jaas.config"
_HANDLERS = ("sasl.client.callback.handler.class", "sasl.login.callback.handler.class")
_REGION_IN_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")
_JAAS_OPTION = re.compile(r"""\b(aws\w+)\s*=\s*["']?([^\s"';]*)""")
_KNOWN_OPTIONS = ("awsProfileName", "awsRoleArn", "awsRoleSessionName", "awsStsRegion", "awsDebugCreds")
_REUSE_SECONDS = 60  # A token lasts for 15 minutes, and making one may take a request to AWS.


def uses_iam(settings: Mapping[str, str]) -> bool:
    has_handler = any(settings.get(name, "").startswith("software.amazon.msk.") for name in _HANDLERS)
    return has_handler or settings.get(_MECHANISM, "").upper() == "AWS_MSK_IAM"


def without_java(settings: Mapping[str, str]) -> dict[str, str]:
    """Returns the settings as librdkafka takes them beside the callback."""
    own = {name: value for name, value in settings.items() if name not in (_JAAS, *_HANDLERS)}
    return {"security.protocol": "SASL_SSL"} | own | {_MECHANISM: "OAUTHBEARER"}


class IamLogin:
    """The credentials are found as AWS's own tools find them, unless `sasl.jaas.config` names others."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        in_host = _REGION_IN_HOST.search(settings["bootstrap.servers"].lower())
        region = in_host[1] if in_host else os.environ.get("AWS_REGION", os.environ.get("AWS_DEFAULT_REGION"))
        if not region:
            raise UserError("cannot log in to MSK: the brokers' names do not say the region; set AWS_REGION")
        self._region, self._options = region, dict(_JAAS_OPTION.findall(settings.get(_JAAS, "")))
        if not self._options.keys() <= {*_KNOWN_OPTIONS}:  # Passing over one could log in as somebody else.
            raise UserError(
                f"cannot log in to MSK: {_JAAS} takes only {', '.join(_KNOWN_OPTIONS)}; "
                "put the rest in an AWS profile"
            )
        self._renew()  # A client would wait for ten seconds, and not say why it has no token.

    def __call__(self, _: str) -> tuple[str, float]:
        """Returns a token and its expiry in seconds since 1970. Clients call it from their own threads."""
        if time.monotonic() - self._signed_at > _REUSE_SECONDS:
            try:
                self._renew()
            except UserError as error:  # The last token may outlast the trouble, and the client asks again.
                log.warning("%s", error)
        return self._token

    def _renew(self) -> None:
        try:
            token, expiry_ms = self._sign()
        except ImportError:
            raise UserError("MSK's IAM login needs AWS's signer: install awoe with its extra `msk`") from None
        except AttributeError:  # The signer runs into this when it finds none.
            raise UserError("cannot log in to MSK: no AWS credentials were found") from None
        except Exception as error:
            raise UserError(f"cannot log in to MSK: {' '.join(str(error).split())}") from None
        self._token, self._signed_at = (token, expiry_ms / 1_000), time.monotonic()

    def _sign(self) -> tuple[str, int]:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as signer

        signed: tuple[str, int]
        if role := self._options.get("awsRoleArn"):
            session = self._options.get("awsRoleSessionName", "awoe")
            signed = signer.generate_auth_token_from_role_arn(self._region, role, session)
        elif profile := self._options.get("awsProfileName"):
            signed = signer.generate_auth_token_from_profile(self._region, profile)
        else:
            signed = signer.generate_auth_token(self._region)
        return signed
