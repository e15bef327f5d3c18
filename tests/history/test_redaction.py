"""Secrets go, and everything else stays. The keys here are made up, and put together so that no scanner minds them."""

import json
import random

import pytest

from smolforge.redaction import MARK, Redactor

BODY = "Zq7" * 12
LINE = "Mq7Z" * 16
BEGIN, END = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))
ENVIRONMENT = {
    "SHOP_API_KEY": 'odd "välue"/here',
    "GIT_AUTHOR_NAME": "Ada Lovelace",
    "PWD": "/somewhere/else",
    "SSH_KEY": __file__,
    "USE_TOKEN": "true",
    "API_KEY_2": "second one",
    "STRIPE_KEY_LIVE": "third-of-them",
}
SECRETS = [
    ("{}", ENVIRONMENT["SHOP_API_KEY"]),
    *(("{}", start + BODY) for start in ("sk-", "sk-ant-", "ghp_", "github_pat_", "AIza", "xoxb-", "hf_", "sk_live_")),
    ("{}", "AKIA" + "Q7" * 8),
    ("{}", f"eyJ{BODY}.eyJ{BODY}.{BODY}"),
    (f"{BEGIN}\n{{0}}\n{{0}}\n{END}", LINE),
    (f"+{BEGIN}\n+{{0}}\n[… cut", LINE),
    (f"cut …]\n{{0}}\n{END}", LINE),
    ("postgres://app:{}@db.example/shop", "p@ss-w0rd"),
    ("https://{}@git.example/x", BODY),
    ("curl -H 'Authorization: Bearer {}' x", "opaque.value"),
    ('{{"Authorization": "Basic {}"}}', "dXNlcjpwdw=="),
    ("curl -u admin:{} x", "swordfish"),
    ("X-Api-Key: {}", BODY),
    ("Cookie: session={}\n", BODY),
    ("export DB_PASSWORD={}", "swordfish"),
    ("mysql --password {} shop", "swordfish1"),
    ("mysql --password={} shop", "swordfish"),
    ("password: {}\n", "swordfish"),
    ("password = {}\n", "hunter22"),
    ('password: str = "{}"', "correct horse battery"),
    ("config['client_secret'] = '{}'", "swordfish"),
    ("aws_secret_access_key = {}", "wJ7lr/K7MDENG+bPx9fi"),
    ("https://x.example/?access_token={}&page=2", "a1b2c3d4e5"),
    ('login(token=fetch(password="{}"))', "swordfish"),
    *(("{}", ENVIRONMENT[name]) for name in ("API_KEY_2", "STRIPE_KEY_LIVE")),
    *(
        (form, secret)
        for form in ("AWS_SECRET_ACCESS_KEY={}", 'secret = "{}"', "token: {}\n")
        for secret in ("+J7lrXUtn/K7MDENGbPx9fi", "/J7lrXUtn/K7MDENGbPx9fi", "/j7lrxutnk7mdengbpx9fw==")
    ),
    *((name + "={}", "swordfish") for name in ("DB_PASSWORD_PROD", "API_KEY_2", "PASSWORD2", "MASTER_KEY")),
    *((name + "={}", BODY) for name in ("GITHUB_TOKEN_READ_ONLY", "STRIPE_KEY", "apiKeyProd", "master_key")),
    ("APP_KEY={}", f"base64:{BODY}="),
    *(("DB_PASSWORD={}", secret) for secret in ("a&b;swordfish", "sword;fish=1234", "&swordfish", "sword,fish")),
    ("password: {}\n", "sword&fish;1234"),
    ("mysql --password={} shop", "ab&swordfish"),
    ('{{"password": {}}}', "48151623"),
]
ORDINARY = [
    "commit 9a6204d1f0c3b2a19a6204d1f0c3b2a19a6204d1\nindex 4b825dc..aacd4a4 100644",
    "def login(user, password: str, token: Token | None = None):",
    "connect(password=password, token=args.token, secret=self._secret)",
    'token = tokens[0]\ntoken = next_token()\ntoken = "NUMBER"\nif token == "identifier1":',
    'password = os.environ["DB_PASSWORD"]\npassword = getpass("Password: ") or input("again")',
    "password = new_password\npassword2 = password1\nself.password = hashed\nPASSWORD = None",
    'headers = {"Authorization": f"Bearer {token}"}\nauthorization = request.headers',
    "DB_PASSWORD=$DB_PASSWORD\ntoken: ${{ secrets.TOKEN }}\npostgres://app:${PASSWORD}@db/x",
    "interface User {\n  password: string\n}\nmax_tokens=100000000",
    "The password should be long. Enter your password: then press a key.",
    "http://localhost:8080/a@b git@example.org:a/b.git ssh://git@example.org/x",
    "task-1234567890-abcdefghijklmnop sk-learn-is-a-library-for-python",
    f'start = text.index("{BEGIN}")\nend = text.index("{END}")',
    f"Ada Lovelace /somewhere/else true {__file__}",
    'PASSWORD_MIN_LENGTH = 1000\nAPI_KEY_HEADER = "X-Api-Key"\npassword_label = "Your password"',
    'SORT_KEY = "name"\nCACHE_KEY = "user:profile:v2"\nTOKEN_URL = "https://x.example/oauth2/token"',
    "PRIVATE_KEY=/etc/ssl/private/server1\nDB_PASSWORD=/run/secrets/DbPassword",
    'url = "?password="+encodedPassword+"&token="+token\nfn login(password: &str, token: &Token)',
]

redactor = Redactor(ENVIRONMENT)


@pytest.mark.parametrize(("form", "secret"), SECRETS)
def test_a_secret_goes_and_its_surroundings_stay(form, secret):
    redacted = redactor.text(f"before {form.format(secret)} after")
    assert MARK in redacted
    assert not any(secret[n : n + 4] in redacted.replace("password", "") for n in (0, len(secret) - 4))
    assert (redacted[:7], redacted[-6:]) == ("before ", " after")
    assert redactor.text(redacted) == redacted


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_stays(text):
    assert redactor.text(text) == text
    assert redactor.value(nested := json.dumps({"content": text}, indent=3)) == nested


def test_no_nesting_hides_a_secret_and_json_stays_json():
    rng = random.Random(2)
    for _ in range(600):
        form, secret = rng.choice(SECRETS)
        text = rng.choice(ORDINARY) + rng.choice("\n\t ") + form.format(secret) + "\n" + rng.choice(ORDINARY)
        for _ in range(depth := rng.randrange(4)):
            text = json.dumps({"a": [1, text]}, ensure_ascii=rng.random() < 0.5)
        redacted = redactor.value(text)
        for _ in range(depth):
            redacted = json.loads(redacted)["a"][1]
        assert secret not in redacted


@pytest.mark.parametrize(("form", "secret"), SECRETS)
def test_json_that_was_cut_off_is_redacted_as_text(form, secret):
    cut = json.dumps({"content": "line\n" + form.format(secret) + "\nmore"})[:-3]
    assert json.dumps(secret)[1:-1] not in redactor.value(cut)


def test_the_settings_after_a_password_stay():
    for form in ("Server=db;Password={};Database=shop", "user=a&password={}&next=home", "/in?password={}&remember"):
        assert redactor.text(form.format("hunter22")) == form.format(MARK)


def test_a_number_can_be_a_secret():
    given = {"password": 48151623, "token": 50256, "secret": True, "input_tokens": 123456789}
    assert json.loads(redactor.value(json.dumps(given))) == given | {"password": MARK}


def test_fields_are_judged_by_their_names():
    given = {"db_password": "swordfish", "Authorization": "x y", "max_tokens": 5, "token": "NUMBER", f"hf_{BODY}": 1}
    wanted = {"db_password": MARK, "Authorization": MARK, "max_tokens": 5, "token": "NUMBER", MARK: 1}
    assert redactor.value(given) == wanted
    assert BODY not in redactor.value(f'{{"a": "hf_{BODY}", "a": 1}}')


@pytest.mark.parametrize(
    "piece",
    [
        *("token=", "token=a(", 'password="', "://a:", "sk-", "eyJaaaaaaaa-", BEGIN, "curl ", "[", "\\", "A", " "),
        *("A_KEY_", "TOKEN=a(;", "token=a&"),
    ],
)
def test_long_repetitions_are_got_through(piece):
    """Anything quadratic would take hours here."""
    assert redactor.value(piece * (100_000 // len(piece)) + f"\nhf_{BODY}").endswith(MARK)
