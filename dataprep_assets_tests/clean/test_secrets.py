"""What `secrets` replaces and what it leaves, in the text and in all that is published."""

import ast
import base64
import hashlib
import json
import random
import re
import string
import subprocess
import sys
import textwrap
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from dataprep_assets.clean import extra
from dataprep_assets.clean.rewrite import rewriter
from dataprep_assets.clean.rewrite.secrets.replace import without_secrets
from dataprep_assets.errors import SettingsError
from dataprep_assets.project.cleaning import PiiSettings, SecretsSettings
from dataprep_assets.tables import documents
from dataprep_assets_tests.support import secret_cases as cases
from dataprep_assets_tests.support.chats import (
    CHATML,
    TOOLS,
    assistant,
    calling,
    result,
    table_of,
    user,
)
from dataprep_assets_tests.support.cleaning import built, written
from dataprep_assets_tests.support.fine_tuning import sft
from dataprep_assets_tests.support.project import jsonl

TOKENS = cases.tokens(random.Random(0))
GITHUB = "".join(TOKENS["github"])
PASSWORD = cases.drawn(random.Random(1), 11) + "7"
BODY = cases.key_lines(random.Random(2), size=148)
KEY = "PRIVATE KEY"
SHA256 = hashlib.sha256(b"a").hexdigest()


def replaced(text):
    return without_secrets(text)[0]


@pytest.mark.parametrize("service", TOKENS)
def test_a_token_keeps_only_its_prefix(service):
    prefix, rest = TOKENS[service]
    for place in ('x = f("§")', "Use §.", "令牌§是", r'"a\n§\n"', "§"):
        expected = place.replace("§", f"{prefix}REDACTED1")
        assert without_secrets(place.replace("§", prefix + rest)) == (expected, 1)


@pytest.mark.parametrize("place", [*cases.QUOTED, *cases.BARE])
def test_a_password_is_replaced_and_nothing_around_it(place):
    for password in (PASSWORD, "Summer" + "2019", "dragon" + "42!"):
        assert replaced(place.replace("§", password)) == place.replace("§", "REDACTED1")


@pytest.mark.parametrize("place", cases.KEYED)
def test_a_random_key_is_found_by_its_place(place):
    key = cases.drawn(random.Random(3), 40)
    assert replaced(place.replace("§", key)) == place.replace("§", "REDACTED1")


@pytest.mark.parametrize("spelling", cases.key_spellings(BODY))
@pytest.mark.parametrize("kind", [KEY, f"RSA {KEY}", f"OPENSSH {KEY}", f"PGP {KEY} BLOCK"])
def test_each_line_of_a_private_key_is_replaced(spelling, kind):
    expected = cases.key_spellings(["REDACTED1"] * len(BODY), kind)[spelling]
    assert without_secrets(cases.key_spellings(BODY, kind)[spelling]) == (expected, 1)


@pytest.mark.parametrize(
    "layout",
    [
        f"-----BEGIN RSA {KEY}-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,"
        f"{SHA256[:32].upper()}\n\n§\n-----END RSA {KEY}-----",
        f"-----BEGIN PGP {KEY} BLOCK-----\nVersion: GnuPG v2\n\n§\n-----END PGP {KEY} BLOCK-----",
        f"---- BEGIN SSH2 ENCRYPTED {KEY} ----\n§\n---- END SSH2 ENCRYPTED {KEY} ----",
        f"Public-Lines: 1\n{BODY[0][::-1]}\nPrivate-Lines: 4\n§\nPrivate-MAC: {SHA256}",
        f"-----BEGIN {KEY}-----\n§\nThe rest\nis\nmissing.",
    ],
)
def test_what_surrounds_the_body_of_a_key_stays(layout):
    expected = layout.replace("§", "\n".join(["REDACTED1"] * len(BODY)))
    assert replaced(layout.replace("§", "\n".join(BODY))) == expected


def der(start, size):
    """Return Base64 that starts with these bytes, in hexadecimal, and goes on at random."""
    data = bytes.fromhex(start)
    return base64.b64encode(data + random.Random(4).randbytes(size - len(data))).decode()


RSA_ALGORITHM = "300d06092a864886f70d0101010500"
KEYS_WITHOUT_HEADER = {
    "PKCS #8": der(f"308204bd020100{RSA_ALGORITHM}", 1217),
    "PKCS #8 with a short last line": der(f"308204b2020100{RSA_ALGORITHM}", 1206),
    "PKCS #1": der("3082025c02010002818100", 608),
    "SEC 1": der("30770201010420", 121),
    "Ed25519": der("302e020100300506032b657004220420", 48),
    "OpenSSH": der(b"openssh-key-v1\0".hex(), 240),
}
PUBLIC_KEY = der(f"30820122{RSA_ALGORITHM}", 294)


@pytest.mark.parametrize("kind", KEYS_WITHOUT_HEADER)
@pytest.mark.parametrize("between", ['" +\n    "', '\\n"\n    "', "\n"])
@pytest.mark.parametrize("width", [64, 2000])
def test_a_private_key_without_a_header_is_replaced(kind, between, width):
    lines = textwrap.wrap(KEYS_WITHOUT_HEADER[kind], width)
    expected = between.join(["REDACTED1"] * len(lines))
    for name in ("key", "String privateKey"):
        assert replaced(f'{name} = "{between.join(lines)}";') == f'{name} = "{expected}";'


def test_a_public_key_after_a_private_one_stays():
    text = f'pair = ("§", "{PUBLIC_KEY}")'
    key = KEYS_WITHOUT_HEADER["PKCS #8"]
    assert replaced(text.replace("§", key)) == text.replace("§", "REDACTED1")


@pytest.mark.parametrize(
    "place", ['Session("¶", "§")', "Access key ID,Secret access key\n¶,§\n", r'"¶\n§"']
)
def test_a_secret_key_beside_its_aws_id_is_replaced(place):
    key = cases.drawn(random.Random(3), 40, cases.BASE64)
    text = place.replace("¶", "".join(TOKENS["aws"]))
    expected = place.replace("¶", "AKIAREDACTED1")
    assert replaced(text.replace("§", key)) == expected.replace("§", "REDACTED2")
    assert replaced(text.replace("§", SHA256[:40])) == expected.replace("§", SHA256[:40])


@pytest.mark.parametrize(
    ("place", "secret"),
    [
        ("postgres://app:§@db/shop", f"{PASSWORD[:6]}/{PASSWORD[6:]}"),
        ("https://§@github.com/a/b.git", SHA256[:40]),
        ("Authorization: token §", SHA256[:40]),
        ('{"auth": "§"}', base64.b64encode(f"a:{PASSWORD[:7]}".encode()).decode()),
        ("https://a.test/c?sv=2020&sig=§&se=1", cases.drawn(random.Random(3), 43) + "%3D"),
        ('password = "§" + "§"', PASSWORD),
        ("password: |\n  §\n  §\nuser: app", PASSWORD),
    ],
)
def test_a_secret_of_a_special_form_is_found_by_its_place(place, secret):
    assert replaced(place.replace("§", secret)) == place.replace("§", "REDACTED1")


@pytest.mark.parametrize(("marks", "max_missed"), [("!@#$%^&*", 15), (string.punctuation, 80)])
@pytest.mark.parametrize(
    ("write", "read"),
    [
        (lambda password: f"password = {password!r}", lambda text: ast.literal_eval(text[11:])),
        (lambda password: json.dumps({"password": password}), lambda t: json.loads(t)["password"]),
        (
            lambda password: yaml.dump({"password": password}),
            lambda t: yaml.safe_load(t)["password"],
        ),
        (lambda password: f"DB_PASSWORD={password}\nA=b", lambda text: text[12:-4]),
    ],
    ids=["python", "json", "yaml", "env"],
)
def test_generated_passwords_are_replaced_whole(marks, max_missed, write, read):
    choose = random.Random(0)
    passwords = [cases.drawn(choose, 16, cases.PLAIN + marks) for _ in range(1000)]
    values = [read(replaced(write(password))) for password in passwords]
    assert sum(not re.fullmatch("""REDACTED1(["'`]+X)*""", value) for value in values) <= max_missed


def test_a_doubled_quote_does_not_end_a_password_in_yaml():
    assert replaced(f"password: '{PASSWORD}''!{PASSWORD}'") == "password: 'REDACTED1''X'"


@pytest.mark.parametrize("text", ['env="A=b\nDB_PASSWORD=§"\n', 'x = """\npassword: |\n  §"""'])
def test_a_string_that_holds_a_setting_keeps_its_end(text):
    assert replaced(text.replace("§", f"!{PASSWORD}")) == text.replace("§", "REDACTED1")


@pytest.mark.parametrize(
    "use",
    ["import §\n§.x()", "#!/usr/bin/§", "#!/usr/bin/env §", "§ run.py", 'x = require("§")'],
)
@pytest.mark.parametrize("name", ["base64url", "python3"])
def test_a_name_that_is_also_a_password_stays_in_code(name, use):
    text = 'password = "{0}"\nlogin("ann", "{0}")\n# The password is {0}.\n{1}'
    use = use.replace("§", name)
    assert replaced(text.format(name, use)) == text.format("REDACTED1", use)


def test_a_key_that_is_encoded_once_more_is_replaced():
    encoded = base64.b64encode(cases.key_spellings(BODY)["file"].encode()).decode()
    assert replaced(f"tls.key: {encoded}\n") == f"tls.key: {encoded[:32]}REDACTED1\n"


@pytest.mark.parametrize(
    "text",
    [
        cases.key_spellings(BODY, "CERTIFICATE")["file"],
        cases.key_spellings(BODY, "PUBLIC KEY")["file"],
        f'pem.replace("-----BEGIN {KEY}-----", "").replace("-----END {KEY}-----", "")',
        f'A = "-----BEGIN {KEY}-----"\nload(PrivateKeyInfoGeneratorFactory)\nB = "-----END {KEY}"',
        f"No -----BEGIN {KEY}-----, but\n" + cases.key_spellings(BODY, "CERTIFICATE")["file"],
        f'password = "{SHA256}"',
        f'password = "$2b$12${PASSWORD * 4}"',
        f'"password": "pbkdf2_sha256$600000${PASSWORD}${BODY[0]}"',
        f'password_hash = "{PASSWORD}"',
        f'api_key = "{uuid.UUID(SHA256[:32])}"',
        f'secret = "{SHA256}"; private_key = "{SHA256}"; token = "{SHA256[:40]}"',
        f'"integrity": "sha512-{BODY[0]}"',
        f'"nextPageToken": "{BODY[0]}"',
        "AKIA" + "IOSFODNN7EXAMPLE",
        "ACCA" + "GTTAGCATGCATTGCA",
        "ghp_" + "x" * 36,
        "class='sk-" + "estimatorLabelContainerToggleableContent'",
        *(
            f'password = "{value}"'
            for value in (
                *("${PASSWORD}", "$DB_PASS", "<your key>", "<secret>", "%s", "%(pw)s", "{pw}"),
                *("{{ vault_pw }}", "changeme", "password", "your_password_here", "********"),
                *("Passwort", "Contraseña", "Mot de passe", "DB_PASSWORD", "auth.reset.title"),
                *("/run/secrets/db", "required|min:8", "^[a-z0-9]{8,}$", "123456", "string"),
            )
        ),
        f'htpasswd: "ann:$2y$05${PASSWORD * 4}"',
        'dict(auth_password="v3AuthPass")',
        'run("mysql -p".upper1234)',
        "f\"password='a1{b:'>9}'\"",
        'PASSWORD_FIELD = "password"',
        'ERR_PASSWORD = "e4012x"',
        "SAE_PASSWORD = 0x115",
        'pw = getpass("Password: ")',
        'log("password="+pw1+"&x=1")',
        'kind = hidden ? "password" : "textarea"',
        'columns = ["user", "password", "address2line"]',
        "def f(hunter22):\n    password = hunter22\n",
        "connect(\n    password=args.pw1,\n    token=b64decode(x)\n)",
        "password = settings.DB_PASS2",
        "class Login:\n    password: SecretStr\n",
        "Password: forgotten",
        "DB_PASSWORD=$OTHER\nAPI_KEY=\nTOKEN=$(cat file)",
        "password: !vault |",
        "postgres://user:password@host",
        '"generate-password": "~1.5.1-beta.2"',
        '"secret": "0.1.0-alpha1"',
        f'key = "{PUBLIC_KEY}"',
        f'certificate = "{der("308203523082023aa003020102", 854)}"',
        f'key = "{KEYS_WITHOUT_HEADER["PKCS #8"][:32]}..."',
        f'GPG_KEY = "{SHA256[:40].upper()}"; AES_KEY = "{SHA256}"; CACHE_KEY = "{BODY[1]}"',
        'MAC_KEY = "NIC.1.MACAddress"',
        'password = ("address2line", "user")',
        'shown = password || "unavailable"',
        "echo ${PASSWORD:-$OTHER} ${PASSWORD:?unset} ${PASSWORD:0:4}",
        "password: >\n  Choose a long one.",
        "PASSWORD=${dbPw1}-${x2Y}",
        "password=b64decode(pW1[0])",
        '{"auth": "required"}',
        "http://localhost:8080/a1B2c3@d",
        f"docker://ubuntu:v22/base@sha256:{SHA256}",
        "postgres://{user}:{password}@{host}",
        "http://site.test:8080?to=ann@mail.test",
    ],
)
def test_a_look_alike_stays(text):
    assert without_secrets(text) == (text, 0)


def test_equal_secrets_share_a_stand_in_and_different_ones_do_not():
    text = 'password = "{0}"\nold_password = "{1}"\nlogin("ann", "{0}", "{2}")\nnot{0}'
    expected = text.format("REDACTED1", "REDACTED2", "ghp_REDACTED3").removesuffix("REDACTED1")
    assert replaced(text.format(PASSWORD, PASSWORD.swapcase(), GITHUB)) == expected + PASSWORD
    spellings = cases.key_spellings(BODY)
    both = replaced(spellings["file"] + spellings["json with escaped slashes"])
    assert set(re.findall(r"REDACTED\d", both)) == {"REDACTED1"}


def test_quotes_and_numbers_still_parse():
    assert json.loads(replaced(json.dumps({"password": f'a"{PASSWORD}'}))) == {
        "password": 'REDACTED1"X'
    }
    assert yaml.safe_load(replaced("password: " + "84720193")) == {"password": 90000001}


def test_planted_secrets_vanish_and_python_still_parses():
    choose = random.Random(0)
    places = [*cases.QUOTED[:8], *cases.BARE[-6:]]
    for _ in range(200):
        body, password = cases.key_lines(choose), cases.password(choose, "!*_-")
        prefix, rest = choose.choice(list(cases.tokens(choose).values()))
        keys = [text for name, text in cases.key_spellings(body).items() if "python" in name]
        lines = [choose.choice(keys), choose.choice(places).replace("§", password)]
        text = "\n".join(choose.sample([*lines, f"f('{prefix}{rest}')"], 3))
        after = replaced(text)
        ast.parse(after)
        assert [secret for secret in (*body, password, rest) if secret in after] == []
        assert after.count("\n") == text.count("\n")
        assert replaced(after) == after


@pytest.mark.filterwarnings("ignore:invalid escape")
def test_python_made_of_random_pieces_still_parses():
    choose = random.Random(0)
    pieces = [*"\"\"''()[]{},+= \n#:\\", "password=", "password = ", "API_TOKEN=", '"password"']
    pieces += ["'password='", '"password="', 'f"', "x", PASSWORD, PASSWORD, "a://b:", "@c"]
    changed = 0
    for _ in range(60_000):
        text = "".join(choose.choices(pieces, k=choose.randrange(2, 9)))
        if (after := replaced(text)) != text and parses(text):
            changed += 1
            assert parses(after), text
    assert changed > 100


def parses(text):
    try:
        return bool(ast.parse(text))
    except SyntaxError:
        return False


@pytest.mark.parametrize(
    "piece",
    [
        *("a", "\\", "password=", 'password="', ";token=a1", "password>", "password: a1\n"),
        *("://a:", "://a:b@", "-eyJabcdefghi.ey", "-sk-proj-", "Bearer ", "curl -u ", "mysql -"),
        *(f"-----BEGIN {KEY}-----", "0123456789abcdef", "xoxb-1-", "pass "),
        *("password=a!B1(\n", "ENV PASSWORD ", "://a:b/", "&sig=", "token: |\n ", '"auth":"'),
        *(KEYS_WITHOUT_HEADER["SEC 1"][:20] + " ", "".join(TOKENS["aws"]) + ","),
    ],
)
def test_the_time_grows_in_step_with_the_text(piece):
    def seconds(length):
        text = f"-----BEGIN {KEY}-----" + piece * (length // len(piece))
        started = time.process_time()
        replaced(text)
        return time.process_time() - started

    assert seconds(160_000) < 0.05 + 24 * seconds(20_000)


def test_threads_can_replace_at_once():
    text = f'password = "{PASSWORD}"\n' * 500
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(replaced, [text] * 8)) == {'password = "REDACTED1"\n' * 500}


def test_the_library_is_loaded_only_for_a_token_and_reaches_no_network():
    script = """
import sys
from unittest import mock
from dataprep_assets.clean.rewrite.secrets.replace import without_secrets
without_secrets("password = x")
assert "detect_secrets" not in sys.modules
with (
    mock.patch("socket.socket.connect") as connect,
    mock.patch("socket.getaddrinfo") as look_up,
    mock.patch("requests.Session.request") as request,
):
    print(without_secrets(sys.stdin.read())[1], connect.called, look_up.called, request.called)
"""
    text = "\n".join(map("".join, TOKENS.values()))
    printed = subprocess.check_output([sys.executable, "-c", script], input=text, text=True)
    assert printed == f"{len(TOKENS)} False False False\n"


def test_only_a_key_with_secrets_names_the_step_and_the_library(monkeypatch):
    assert "secrets" not in str(rewriter.Rewriter(pii=PiiSettings()).named_values())
    monkeypatch.setattr(rewriter, "secrets_library_version", lambda: "9.9.9")
    assert "9.9.9" in str(rewriter.Rewriter(secrets=SecretsSettings()).named_values())


def test_a_missing_package_is_named(project, monkeypatch):
    def version(package):
        raise extra.PackageNotFoundError

    project.put("a.jsonl", jsonl([{"text": "x"}]))
    project.configure(corpus={"clean": {"secrets": True}})
    monkeypatch.setattr(extra, "version", version)
    extra.secrets_library_version.cache_clear()
    with pytest.raises(SettingsError, match=r"clean\.secrets needs hyperscan.*\[clean\]"):
        project.build()


def published_with(project, *secrets):
    files = [file for file in project.out.rglob("*") if file.is_file()]
    files = [file for file in files if "/cache/" not in str(file)]
    return [file for file in files if any(word.encode() in file.read_bytes() for word in secrets)]


@pytest.mark.parametrize("pii", [False, True])
def test_no_secret_is_in_anything_published(project, pii):
    text = f'url = "postgres://app:{PASSWORD}@db.site.com"\n' + cases.key_spellings(BODY)["file"]
    record = {"text": text, "id": GITHUB, "note": f"Use {GITHUB}", "meta": {"password": PASSWORD}}
    project.put("a.jsonl", jsonl([record, record, {"text": "Plain.", "id": "d3"}]))
    project.configure(
        corpus={"clean": {"secrets": True, "pii": pii}},
        dataset={"format": "documents", "fields": ["meta", "note"], "dedup": "near"},
    )
    project.add_dataset("tokens")
    built(project)
    assert published_with(project, PASSWORD, GITHUB, BODY[1]) == []
    first, second = written(project)
    assert first["text"].startswith('url = "postgres://app:REDACTED1@db.site.com"\n')
    assert (first["meta"], first["note"]) == ({"password": "REDACTED1"}, "Use ghp_REDACTED1")
    assert ("id" in first, second["id"]) == (False, "d3")
    table = documents(project.folder, "web")
    assert list(table["replaced_secrets"]) == [2, 2, 0]
    assert GITHUB not in table.to_csv()
    assert any("replaced 4 secrets" in card.read_text() for card in project.out.rglob("*.html"))


def test_switching_it_on_cleans_the_fields_of_a_text_that_stays_the_same(project):
    project.put("a.jsonl", jsonl([{"text": "Plain.", "note": GITHUB}]))
    project.configure(dataset={"format": "documents", "fields": ["note"]})
    built(project)
    project.configure(corpus={"clean": {"secrets": True}})
    built(project)
    assert written(project)[0]["note"] == "ghp_REDACTED1"
    project.configure(dataset={"fields": {"raw": "text"}})
    with pytest.raises(SettingsError, match="would be carried as it was before cleaning"):
        project.graph()


def test_a_conversation_keeps_one_stand_in_for_each_secret(project):
    call = calling("x")
    call["tool_calls"][0]["function"]["arguments"] = json.dumps({"password": PASSWORD})
    messages = [user(f"Try {GITHUB}"), call, result("ok"), assistant(f"{PASSWORD} works.")]
    records = [{"messages": messages, "tools": TOOLS, "by": GITHUB}]
    built(sft(project, records, CHATML, {"clean": {"secrets": True}}, seq_len=2000))
    assert published_with(project, PASSWORD, GITHUB) == []
    (row,) = table_of(project)
    text = project.tokenizer.decode(row["input_ids"])
    assert re.findall(r"\w*REDACTED\d", text) == ["ghp_REDACTED1", "REDACTED2", "REDACTED2"]
