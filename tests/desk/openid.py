"""A real OpenID provider (npm's oidc-provider) on loopback, with an account for each role."""

import json
import secrets
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from deploy.credentials import kept_secret

PROVIDER = Path(__file__).with_name("provider")
PEOPLE = {
    "view": {"name": "Test Viewer", "groups": ["laboratory"]},
    "pat": {"name": "Test Pathologist", "groups": ["laboratory", "pathology"]},
    "dir": {"name": "Test Director", "groups": ["directors"]},
    "nobody": {"name": "Test Outsider", "groups": ["canteen"]},
}


@contextmanager
def provider(folder, web_url):
    """Gives `issuer`, and `env`: the variables that make a desk at `web_url` use it."""
    assert (PROVIDER / "node_modules").is_dir(), "run npm ci --prefix tests/desk/provider"
    folder = Path(folder)
    client = {
        "client_id": "desk",
        "client_secret": kept_secret(folder / "client-secret"),
        "redirect_uris": [f"{web_url}/auth/callback"],
    }
    (folder / "provider.json").write_text(json.dumps({"client": client, "people": PEOPLE}))
    (folder / "desk-secret").write_text(secrets.token_hex(32))
    command = ["node", PROVIDER / "serve.js", folder / "provider.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            issuer = next(line.split()[1] for line in process.stdout if line.startswith("issuer "))
            settings = {
                "SECRET_FILE": str(folder / "desk-secret"),
                "OIDC_ISSUER": issuer,
                "OIDC_CLIENT_ID": "desk",
                "OIDC_CLIENT_SECRET_FILE": str(folder / "client-secret"),
                "VIEWERS": "laboratory",
                "PATHOLOGISTS": "pathology",
                "DIRECTORS": "directors",
            }
            env = {f"SECONDREAD_DESK_{name}": value for name, value in settings.items()}
            yield SimpleNamespace(issuer=issuer, env=env | {"SECONDREAD_WEB": web_url})
        finally:
            process.kill()


def sign_in(page, login):
    """Answer the provider's form, to which a link to the desk has brought a Playwright page."""
    page.fill("input[name=login]", login)
    page.click("button")
    page.wait_for_selector(".brand")
