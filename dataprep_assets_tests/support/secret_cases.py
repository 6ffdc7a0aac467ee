"""Makes up secrets, and the places where programs keep them. The labels are model-labelled.

Every secret is drawn at run time, so that no scanner takes this repository for a leak.
"""

import base64
import json
import random
import string
import textwrap

PLAIN = string.ascii_letters + string.digits
DASHED, BASE64, HEX = PLAIN + "_-", PLAIN + "+/", "0123456789abcdef"


def drawn(choose: random.Random, length: int, alphabet: str = PLAIN) -> str:
    return "".join(choose.choices(alphabet, k=length))


def tokens(choose: random.Random) -> dict[str, tuple[str, str]]:
    """Return a token of each service, as the prefix that should stay and the rest."""

    def some(length: int, alphabet: str = PLAIN) -> str:
        return drawn(choose, length, alphabet)

    def encoded(value: object) -> str:
        return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")

    number = some(12, string.digits)
    jwt = f"{encoded({'alg': 'HS256'})}.{encoded({'sub': some(9)})}.{some(43, DASHED)}"
    return {
        "anthropic": ("sk-ant-api03-", some(93, DASHED) + "AA"),
        "artifactory": ("AKCp", some(69)),
        "aws": ("AKIA", some(16, string.ascii_uppercase + "234567")),
        "discord": ("", f"MT{some(24)}.{some(6, DASHED)}.{some(38, DASHED)}"),
        "discord webhook": (f"discord.com/api/webhooks/{number}{number[:6]}/", some(68, DASHED)),
        "github": ("ghp_", some(36)),
        "github fine-grained": ("github_pat_", f"{some(22)}_{some(59)}"),
        "gitlab": ("glpat-", some(20, DASHED)),
        "google": ("AIza", "Sy" + some(33, DASHED)),
        "hugging face": ("hf_", some(34, string.ascii_letters)),
        "jwt": (jwt[:3], jwt[3:]),
        "mailchimp": ("", some(32, HEX) + "-us14"),
        "npm": ("npm_", some(36)),
        "openai": ("sk-", some(48)),
        "openai project": ("sk-proj-", some(156, DASHED)),
        "pypi": ("pypi-AgE", some(150, DASHED)),
        "sendgrid": ("SG.", f"{some(22, DASHED)}.{some(43, DASHED)}"),
        "slack": ("xoxb-", f"{number}-{number[::-1]}-{some(24)}"),
        "slack webhook": ("https://hooks.slack.com/services/", f"T{some(8)}/B{some(8)}/{some(24)}"),
        "square": ("sq0csp-", some(43, DASHED)),
        "stripe": ("sk_live_", some(99)),
        "telegram": (f"{number[:10]}:AA", some(33, DASHED)),
        "twilio": ("SK", some(32, HEX)),
    }


def password(choose: random.Random, marks: str = "") -> str:
    """Return a password as a generator or a person would choose it."""
    if choose.random() < 0.5:
        return drawn(choose, 2) + drawn(choose, choose.randrange(8, 22), PLAIN + marks) + "7"
    word = choose.choice(["Summer", "dragon", "Tr0ub4dor", "monkey", "Liverpool", "s3cr3t"])
    return f"{word}{choose.randrange(10, 2030)}{choose.choice(['', *marks[:1]])}"


QUOTED = [
    'password = "§"',
    "DB_PASSWORD = '§'",
    'connect(host="db", user="app", passwd="§")',
    'self.smtp_password: str = "§"',
    'config["password"] = "§"',
    'os.getenv("DB_PASSWORD", "§")',
    '{"user": "app", "password": "§"}',
    r'body = "{\"password\": \"§\"}"',
    "const options = {user: 'app', dbPassword: '§'};",
    'adminPassword := "§"',
    "'password' => '§',",
    "define('DB_PASSWORD', '§');",
    '#define WIFI_PASSWORD "§"',
    'const char password[] = "§";',
    'source.setPassword("§");',
    'if password == "§": pass',
    '<add key="SmtpPassword" value="§" />',
    '<login user="app" password="§"/>',
    "CREATE USER 'app'@'%' IDENTIFIED BY '§';",
    "CREATE ROLE app WITH PASSWORD '§';",
    'export PGPASSWORD="§"',
    "client_secret: '§'",
    'password: str | None = "§"',
    'const password = process.env.DB_PASSWORD || "§";',
    'login(os.getenv("DB_PASSWORD") or "§")',
    'password = (\n    "§"\n)',
    '{"password":\n  "§"}',
    'password <- "§"',
]
BARE = [
    "DB_HOST=db\nDB_PASSWORD=§\nDB_PORT=5432",
    "db:\n  user: app\n  password: §\n  port: 5432",
    "environment:\n  - MYSQL_ROOT_PASSWORD=§",
    "env:\n  - name: DB_PASSWORD\n    value: §",
    "[database]\nuser = app\npassword = §",
    "spring.datasource.password=§",
    "<server><password>§</password></server>",
    '<property name="connection.password">§</property>',
    "docker run -e POSTGRES_PASSWORD=§ postgres",
    "FROM scratch\nENV DB_PASSWORD §\n",
    "PASSWORD=${PASSWORD:-§}",
    "password: >-\n  §\nuser: app",
    "mysql -u root -p§ shop",
    "tool --password=§ --verbose",
    "curl -u app:§ https://site.test",
    'url = "postgres://app:§@db.site.com/shop"',
    'url = "redis://:§@cache:6379/0"',
    'dsn = "app:§@tcp(db:3306)/shop"',
    'dsn = "Server=db;User Id=app;Password=§;Encrypt=true"',
    'dsn = "host=db user=app password=§ dbname=shop"',
    'url = "jdbc:mysql://db/shop?user=app&password=§&ssl=true"',
]
KEYED = [
    'API_KEY = "§"',
    'API_KEY_2 = "§"',
    'OPENAI_KEY = "§"',
    "aws_secret_access_key = §",
    'headers = {"Authorization": "Bearer §"}',
    'headers = {"X-Api-Key": "§"}',
    'dsn = "AccountName=shop;AccountKey=§;EndpointSuffix=core.windows.net"',
    "//registry.npmjs.org/:_authToken=§",
    'url = "https://api.site.test/v1?access_token=§"',
]
"""In these three lists, § marks the place of a password or a key."""


def key_lines(choose: random.Random, size: int = 0, width: int = 64) -> list[str]:
    data = b"\x30\x82\x04" + choose.randbytes(size or choose.randrange(45, 1200))
    return textwrap.wrap(base64.b64encode(data).decode(), width)


def key_spellings(body: list[str], kind: str = "RSA PRIVATE KEY") -> dict[str, str]:
    """Return a key in each layout. Those whose name starts with `python` are Python."""
    lines = [f"-----BEGIN {kind}-----", *body, f"-----END {kind}-----"]
    pem = "\n".join(lines)

    def each(pattern: str, between: str = "\n") -> str:
        return between.join(pattern.replace("§", line) for line in lines)

    return {
        "file": pem,
        "crlf": each("§", "\r\n"),
        "one line": each("§", " "),
        "json": json.dumps({"private_key": pem}),
        "json with escaped slashes": json.dumps({"key": pem}).replace("/", "\\/"),
        "json in json": json.dumps(json.dumps({"key": pem})),
        "yaml": "key: |\n" + each("    §"),
        "xml": "<key>" + each("§", "&#10;") + "</key>",
        "java": "String key = " + each('"§\\n"', " +\n    ") + ";",
        "builder": each('builder.append("§");'),
        "slashes": each("//§"),
        "block comment": "/*\n" + each(" * §") + "\n */",
        "patch": each("+§"),
        "python block": f'KEY = """\n{pem}\n"""',
        "python bytes": "KEY = (\n" + each('    b"§\\n"') + "\n)",
        "python sum": "KEY = " + each("'§'", "+"),
        "python list": "KEY = [" + each('"§"', ", ") + "]",
        "python comment": each("# §"),
    }
