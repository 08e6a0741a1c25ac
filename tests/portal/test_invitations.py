import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from reach_core.errors import Conflict
from reach_site.console.signin import oidc
from reach_site.console.templatetags.console import admin_url
from registry import invitations
from registry.models import Change, Invitation, Member
from tests.support.browser import PASSWORD, signed_in


def invite(tenant, **fields):
    return f"/portal/-/join/{invitations.issue(Invitation(tenant=tenant, **fields))}/"


def account(name="billing-team", password=PASSWORD, **more):
    return {"username": name, "password1": password, "password2": password, **more}


def test_an_operator_invites_by_a_link_that_works_once_and_removes_the_member(operator, tenant, outsider):
    admin, invitee = signed_in(operator), Client()
    form = {"tenant": tenant.pk, "note": "Billing", "expires_at": "2001-01-01T00:00"}
    assert "has passed" in admin.post("/admin/registry/invitation/add/", form).text
    made = admin.post("/admin/registry/invitation/add/", {**form, "expires_at": "2999-01-01T00:00"})
    link, token = re.search(r"(/portal/-/join/([\w-]+)/)", made.text).groups()
    assert token not in admin.get(admin_url(Invitation.objects.get())).text
    assert token not in str([*Invitation.objects.values(), *Change.objects.values()])

    assert "Join acme" in Client().get(link).text
    assert invitee.post(link, account(email="ops@example.com", is_staff="on")).url == "/portal/acme/"
    user = User.objects.get(username="billing-team")
    assert (user.email, user.is_staff) == ("", False)
    assert [invitee.get(f"/portal/{name}/").status_code for name in ("acme", "globex")] == [200, 404]
    assert "has been used" in Client().post(link, account("second")).text
    assert not User.objects.filter(username="second").exists()

    assert invitee.post(admin_url(Member.objects.get(), "remove")).url.startswith("/admin/login/")
    admin.post(admin_url(Member.objects.get(), "remove"))
    assert invitee.get("/portal/acme/").status_code == 404
    logged = Change.objects.filter(model="registry.member").order_by("pk")
    assert [change.action for change in logged] == ["created", "deleted"]


def test_an_expired_or_withdrawn_link_says_so(operator, tenant, stranger):
    assert "has expired" in stranger.post(invite(tenant, expires_at=timezone.now() - timedelta(seconds=1))).text
    link = invite(tenant)
    signed_in(operator).post(admin_url(Invitation.objects.latest("pk"), "withdraw"))
    assert "withdrawn" in stranger.post(link).text
    assert not tenant.members.exists()


def test_a_user_joins_a_second_tenant_and_a_member_does_not_use_the_link_up(tenant, owner, stranger):
    link = invite(tenant)
    assert owner.post(link).url == "/portal/acme/"
    assert "Accept the invitation" in stranger.get(link).text
    assert stranger.get("/portal/acme/").status_code == 404
    stranger.post(link)
    assert [stranger.get(f"/portal/{name}/").status_code for name in ("acme", "globex")] == [200, 200]
    assert Invitation.objects.get().accepted_by == "globex-team"


def test_of_two_who_accept_at_once_one_joins(tenant, monkeypatch):
    token = invitations.issue(invitation := Invitation(tenant=tenant))
    monkeypatch.setattr(invitations, "find", lambda token: invitation)  # Both have read it as unused.
    invitations.accept(token, User(username="first"))
    with pytest.raises(Conflict):
        invitations.accept(token, User(username="second"))
    assert [user.username for user in User.objects.all()] == ["first"]


@pytest.mark.parametrize(
    ("form", "reason"),
    [
        (account(password="short"), "too short"),
        (account("GLOBEX-team"), "already exists"),
        (account("ops@example.com"), "Use letters"),
    ],
)
def test_a_refused_account_leaves_the_link_good(tenant, stranger, form, reason):
    assert reason in Client().post(invite(tenant), form).text
    assert Invitation.objects.get().state == "waiting"


def test_only_a_good_link_lets_oidc_make_an_account(tenant, settings, upstream):
    settings.REACH_OIDC_ISSUER = upstream.url
    link, invitee, visitor = invite(tenant), Client(), Client()
    assert invitee.get(f"{link}?sso").url.startswith("/login/oidc/?next=%2Fportal%2F-%2Fjoin")
    assert visitor.get("/portal/-/join/unknown/?sso").status_code == 404
    assert (oidc.MAY_REGISTER in invitee.session, oidc.MAY_REGISTER in visitor.session) == (True, False)


def test_a_member_changes_their_own_password(owner, stranger):
    form = {"old_password": "a guess", "new_password1": "another long phrase", "new_password2": "another long phrase"}
    assert "incorrectly" in owner.post("/portal/-/password/", form).text
    assert "is changed" in owner.post("/portal/-/password/", {**form, "old_password": PASSWORD}, follow=True).text
    assert [user.check_password(PASSWORD) for user in User.objects.order_by("username")] == [False, True]
