"""Finds the tokens of clouds and APIs that can be recognized by their own spelling.

Most patterns are the `denylist` of a plugin of bc-detect-secrets. Nothing else of it is used: its
scanner can send what it finds to the token's service, to see whether it is valid.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module

from dataprep_assets.clean.rewrite.secrets.scan import Finder, Secret, starts_word
from dataprep_assets.clean.rewrite.secrets.values import is_made_up, is_scrambled, is_wordy

_PLAIN = "[A-Za-z0-9]+"
_DASHED = "[A-Za-z0-9_-]+"
_DOTTED = rf"{_DASHED}\.{_DASHED}\.{_DASHED}"
_BASE64 = "[A-Za-z0-9+/]+=*"
# These are the payloads of the examples at jwt.io, and in RFC 7515 and RFC 7519.
_EXAMPLE_PAYLOADS = (".eyJzdWIiOiIxMjM0NTY3ODkw", ".eyJpc3MiOiJqb2Ui")
_AWS_ID = "(?:AKIA|ASIA|ABIA|ACCA|A3T[A-Z0-9])[A-Z0-9]{16}"
_AWS_SECRET = re.compile(r"(?:(?<![\w+/\\])|(?<=\\[nrt]))[A-Za-z0-9+/]{40}(?![\w+/=])")
_AWS_CONTEXT = 200


@dataclass(frozen=True)
class _Token:
    kind: str
    prefix: str
    """The pattern of the start that stays."""
    extent: str
    """The pattern of the rest. Services lengthen their tokens, so it takes all that may belong."""
    plugin: str = ""
    """The library's module and class, one of whose patterns must match the token's start."""
    own: str = ""
    """What must follow the prefix, for a token that the library lacks."""
    trigger: str = ""
    """What to look for in place of the prefix, if that is too common."""

    @cached_property
    def _candidate(self) -> re.Pattern[str]:
        return re.compile(f"(?:{self.prefix})({self.extent})")

    @cached_property
    def _patterns(self) -> Sequence[re.Pattern[str]]:
        if self.own:
            return [re.compile(f"(?:{self.prefix}){self.own}")]
        # The import takes a tenth of a second, which a worker that meets no token is spared.
        module, _, name = self.plugin.partition(".")
        return tuple(getattr(import_module(f"detect_secrets.plugins.{module}"), name)().denylist)

    def find(self, text: str, starts: Sequence[int]) -> Iterator[Secret]:
        done = 0
        for start in starts:
            if start < done or not starts_word(text, start):
                continue
            if not (match := self._candidate.match(text, start)):
                continue
            done, token, rest = match.end(), match[0], match[1]
            if is_made_up(rest) or is_wordy(rest, 0.85) or any(map(token.count, _EXAMPLE_PAYLOADS)):
                continue
            # Some of the library's patterns take quadratic time in a long candidate.
            if any(pattern.match(token, 0, 1000) for pattern in self._patterns):
                yield Secret(self.kind, token, start, [match.span(1)])


_FROM_LIBRARY = (
    _Token("Artifactory token", "AKCp", _PLAIN, "artifactory.ArtifactoryDetector"),
    # The other prefixes start words and DNA, so a digit must follow them.
    _Token(
        "AWS key",
        "AKIA|(?:ASIA|ABIA|ACCA|A3T[A-Z0-9])(?=[A-Z]{0,15}[0-9])",
        _PLAIN,
        "aws.AWSKeyDetector",
        trigger=_AWS_ID,
    ),
    _Token(
        "Discord token",
        "",
        _DOTTED,
        "discord.DiscordBotTokenDetector",
        trigger=r"[MNO][DTjz][\w-]{22,24}\.[\w-]{6}\.[\w-]{27}",
    ),
    _Token("GitHub token", "gh[pousr]_", r"[A-Za-z0-9_]+", "github_token.GitHubTokenDetector"),
    _Token(
        "JSON web token",
        "eyJ",
        _DOTTED.replace(r"\.", r"={0,2}\."),
        "jwt.JwtTokenDetector",
        trigger=r"eyJ[\w-]{8,}={0,2}\.ey",
    ),
    _Token(
        "Mailchimp key",
        "",
        "[0-9a-f]{32}-us[0-9]{1,2}(?![A-Za-z0-9])",
        "mailchimp.MailchimpDetector",
        trigger="[0-9a-f]{32}-us[0-9]",
    ),
    _Token("npm token", "npm_", _PLAIN, "npm.NpmDetector", trigger="npm_[A-Za-z0-9]{36}"),
    _Token("SendGrid key", r"SG\.", rf"{_DASHED}\.{_DASHED}", "sendgrid.SendGridDetector"),
    _Token("Slack token", "xox[abposr]-", "[A-Za-z0-9-]+", "slack.SlackDetector"),
    _Token(
        "Slack webhook",
        r"https://hooks\.slack\.com/services/",
        f"{_PLAIN}/{_PLAIN}/{_PLAIN}",
        "slack.SlackDetector",
    ),
    _Token("Square secret", "sq0csp-", _DASHED, "square_oauth.SquareOAuthDetector"),
    _Token("Stripe key", "[rs]k_live_", _PLAIN, "stripe.StripeDetector"),
    _Token(
        "Twilio key",
        "AC|SK",
        "[0-9a-f]{32}(?![A-Za-z0-9])",
        "twilio.TwilioKeyDetector",
        trigger="(?:AC|SK)[0-9a-f]{32}",
    ),
)
_OWN = (
    _Token("Anthropic key", "sk-ant-[a-z]{3,5}[0-9]{2}-", _DASHED, own=".{32}"),
    _Token(
        "Discord webhook", r"discord(?:app)?\.com/api/webhooks/[0-9]{17,20}/", _DASHED, own=".{60}"
    ),
    _Token("GitHub token", "github_pat_", "[A-Za-z0-9_]+", own=".{40}"),
    _Token("GitLab token", "gl(?:pat|dt|rt|ptt|cbt)-", _DASHED, own=".{20}"),
    _Token("Google key", r"AIza|GOCSPX-|ya29\.", _DASHED, own=".{28}"),
    _Token("Hugging Face token", "hf_", _PLAIN, own=".{34}$", trigger="hf_[A-Za-z0-9]{34}"),
    _Token(
        "OpenAI key",
        "sk-(?:proj-|svcacct-|admin-)?",
        _DASHED,
        own="(?:(?<!sk-).{40}|[A-Za-z0-9]{32})",
        trigger="sk-(?:proj-|svcacct-|admin-|[A-Za-z0-9]{32})",
    ),
    _Token("PyPI token", "pypi-AgE", _DASHED, own=".{70}"),
    _Token("Telegram token", "[0-9]{8,10}:AA", _DASHED, own=".{33}$", trigger="[0-9]{8,10}:AA"),
    # Kubernetes keeps whole PEM files in Base64. These spell the headers of private keys.
    _Token(
        "private key",
        "LS0tLS1CRUdJTiB(?:SU0EgUFJJVkFURSBL|FQyBQUklWQVRFIEtF|QUklWQVRFIEtF|PUEVOU1NIIFBSSVZB)",
        _BASE64,
        own=".{64}",
    ),
)


def _find_aws_secrets(text: str, starts: Sequence[int]) -> Iterator[Secret]:
    """Find AWS's secret keys. They have no prefix, so only a key's id nearby gives them away."""
    for start in starts:
        if not starts_word(text, start) or text[start + 20 : start + 21].isalnum():
            continue
        limit = start + _AWS_CONTEXT
        for match in _AWS_SECRET.finditer(text, max(0, start - _AWS_CONTEXT), limit):
            if match.end() < limit and is_scrambled(match[0]) and not is_made_up(match[0]):
                yield Secret("AWS key", match[0], match.start(), [match.span()])


TOKENS = [
    *(Finder(token.trigger or token.prefix, token.find) for token in (*_FROM_LIBRARY, *_OWN)),
    Finder(_AWS_ID, _find_aws_secrets),
]
