"""The operators' side of the portal: invitations and members."""

from typing import Any

from django.conf import settings
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone

from reach_site.console.admin.base import ConfigAdmin, deed, page
from reach_site.console.site import site
from reach_site.console.templatetags.console import ago, pill
from registry import invitations
from registry.models import Invitation, Member


def _in_the_future(moment: Any) -> None:
    if moment <= timezone.now():
        raise ValidationError("This time has passed.")


class _Unchanging(ConfigAdmin):
    """A row that is made and removed, and never edited."""

    list_filter = ["tenant"]
    ordering = ["-pk"]

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def frame(self, request: HttpRequest, row: Any = None) -> dict[str, Any]:
        return {**super().frame(request, row), "show_save_and_continue": False}

    def tabs(self, request: HttpRequest, row: Any) -> list[tuple[str, str]]:
        return [tab for tab in super().tabs(request, row) if tab[1] != "change"]


@admin.register(Invitation, site=site)
class InvitationAdmin(_Unchanging):
    intro = "Links that let one person each into a tenant's portal."
    when_empty = "Make a link, and send it to the person yourself."
    list_display = ["invitation", "owner", "status", "accepted_by", "expires"]
    list_select_related = ["tenant"]
    search_fields = ["note", "accepted_by", "tenant__name"]

    @page("Overview")
    def show(self, request: HttpRequest, invitation: Invitation, url: str = "") -> HttpResponse:
        return self.render(
            request, "invitation", invitation, invitation=invitation, state=self.status(invitation), url=url
        )

    @deed
    def withdraw(self, request: HttpRequest, invitation: Invitation) -> HttpResponse | str:
        if not Invitation.objects.filter(pk=invitation.pk, accepted_at=None).delete()[0]:
            return "It has been accepted already. Remove the member instead."
        messages.success(request, "The invitation is withdrawn.")
        return redirect("admin:registry_invitation_changelist")

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "expires_at":
            kwargs.update(validators=[_in_the_future], show_hidden_initial=False)
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.token = invitations.issue(obj)

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: Any = None) -> HttpResponse:
        return self.show(request, obj, settings.REACH_PUBLIC_URL + reverse("portal:join", args=[obj.token]))

    def invitation(self, invitation: Invitation) -> str:
        return str(invitation)

    @admin.display(description="state")
    def status(self, invitation: Invitation) -> str:
        return pill("active", "accepted") if invitation.accepted_at else pill(invitation.state)

    @admin.display(ordering="expires_at")
    def expires(self, invitation: Invitation) -> str:
        return ago(None if invitation.accepted_at else invitation.expires_at)


@admin.register(Member, site=site)
class MemberAdmin(_Unchanging):
    intro = "The people who look after a tenant in the portal."
    when_empty = "A person becomes a member by accepting an invitation."
    list_display = ["member", "owner", "joined", "last_sign_in"]
    list_select_related = ["tenant", "user"]
    search_fields = ["user__username", "tenant__name"]

    @page("Overview")
    def show(self, request: HttpRequest, member: Member) -> HttpResponse:
        return self.render(request, "member", member, member=member)

    @deed
    def remove(self, request: HttpRequest, member: Member) -> HttpResponse:
        member.delete()
        messages.success(request, f"{member} is removed from {member.tenant}. Keys that they made still work.")
        return redirect("admin:registry_member_changelist")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def list_buttons(self, request: HttpRequest) -> list[dict[str, str]]:
        invite = {"title": "Invite a member", "url": reverse("admin:registry_invitation_add")}
        return [invite] if self.may_operate(request) else []

    @admin.display(ordering="user__username")
    def member(self, member: Member) -> str:
        return str(member)

    @admin.display(ordering="created_at")
    def joined(self, member: Member) -> str:
        return ago(member.created_at)

    @admin.display(description="last sign-in", ordering="user__last_login")
    def last_sign_in(self, member: Member) -> str:
        return ago(member.user.last_login)
