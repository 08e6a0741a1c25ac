"""The system's Chromium, driven by Playwright. Set REACH_TEST_BROWSER if it is not on PATH."""

import os
import shutil

import pytest
from django.conf import settings
from django.contrib.auth.models import User
from django.test import Client

from reach_site.console.signin import roles

PASSWORD = "correct horse battery"
PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def make_user(name, role=roles.Role.OPERATOR, **fields):
    user = User.objects.create_user(name, password=PASSWORD, **fields)
    roles.assign(user, role)
    return user


def signed_in(user):
    """Django's test client, signed in."""
    client = Client()
    client.force_login(user)
    return client


@pytest.fixture
def operator(db):
    return make_user("operator")


@pytest.fixture(scope="module")
def chromium():
    """Per module: while Playwright runs, this thread has an event loop, which other tests do not expect."""
    program = os.environ.get("REACH_TEST_BROWSER") or next(filter(None, map(shutil.which, PROGRAMS)), None)
    if not program:
        pytest.skip("needs Chromium: put it on PATH or set REACH_TEST_BROWSER")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=20_000)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def browse(server, chromium):
    """`browse(user, **context_options)`: a page on the server, signed in as `user` if one is given.

    It accepts confirmations. The test fails if a script throws, the content security policy blocks
    something, or a request leaves loopback.
    """
    contexts, faults = [], []

    def open_page(user=None, **options):
        context = chromium.new_context(**{"base_url": server, "viewport": {"width": 1440, "height": 900}, **options})
        contexts.append(context)
        if user:
            name = settings.SESSION_COOKIE_NAME
            context.add_cookies([{"name": name, "value": signed_in(user).cookies[name].value, "url": server}])
        page = context.new_page()
        page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else dismiss(dialog))
        page.on("pageerror", lambda error: faults.append(f"{page.url}: {error}"))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1", "data:")) or faults.append(sent.url))
        return page

    def dismiss(dialog):
        faults.append(f"a script opened a dialog: {dialog.message}")
        dialog.dismiss()

    yield open_page
    for context in contexts:
        context.close()
    assert not faults
