from typing import Any

from django import forms
from django.contrib import admin, auth
from django.contrib.auth import password_validation
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold import widgets

from reach_site.console.admin.base import ConfigAdmin
from reach_site.console.signin import roles
from reach_site.console.site import site
from reach_site.console.templatetags.console import ago, pill


class UserForm(forms.ModelForm):
    role = forms.ChoiceField(
        choices=roles.Role.choices,
        widget=widgets.UnfoldAdminSelectWidget,
        help_text="Read-only sees everything. An operator also changes it. An administrator also manages users.",
    )
    new_password = forms.CharField(
        required=False,
        strip=False,
        widget=widgets.UnfoldAdminPasswordWidget({"autocomplete": "new-password"}),
        help_text="Empty keeps the present one. A user without a password signs in by OIDC, matched by email.",
    )

    class Meta:
        model = User
        fields = ["username", "email", "role", "new_password", "is_active"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.initial["role"] = roles.role_of(self.instance)

    def clean_new_password(self) -> str:
        if password := self.cleaned_data["new_password"]:
            password_validation.validate_password(password, User(username=self.cleaned_data.get("username", "")))
        return password

    def clean_email(self) -> str:
        email = self.cleaned_data["email"]
        if email and User.objects.filter(email__iexact=email).exclude(pk=self.instance.pk).exists():
            raise ValidationError("Another user has this address.")
        return email


@admin.register(User, site=site)
class UserAdmin(ConfigAdmin):
    intro = "The people who sign in."
    form = UserForm
    list_display = ["username", "email", "role", "state", "last_sign_in"]
    search_fields = ["username", "email"]
    ordering = ["username"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related("groups")

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        class Form(super().get_form(request, obj, change, **kwargs)):  # type: ignore[misc]
            def clean(self) -> dict[str, Any]:
                values = super().clean()
                if obj == request.user and (values.get("role"), values["is_active"]) != (
                    roles.Role.ADMINISTRATOR,
                    True,
                ):
                    raise ValidationError("You cannot take away your own access. Another administrator can.")
                return values

        return Form

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return obj != request.user and super().has_delete_permission(request, obj)

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        if (password := form.cleaned_data["new_password"]) or not change:
            obj.set_password(password or None)
        obj.save()
        roles.assign(obj, roles.Role(form.cleaned_data["role"]))
        if obj == request.user:
            auth.update_session_auth_hash(request, obj)

    def role(self, user: User) -> str:
        return roles.role_of(user).label

    def state(self, user: User) -> str:
        return pill("active" if user.is_active else "disabled")

    @admin.display(description="last sign-in", ordering="last_login")
    def last_sign_in(self, user: User) -> str:
        return ago(user.last_login) if user.last_login else "Never"
