"""The four roles. Permissions follow from the role, so there are none to assign."""

from typing import Any

from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import Group, User
from django.db import models
from django.db.models import prefetch_related_objects

from registry import audit

_OPERATORS = "Operators"


class Role(models.TextChoices):
    READ_ONLY = "read_only", "Read-only"
    OPERATOR = "operator", "Operator"
    ADMINISTRATOR = "administrator", "Administrator"
    MEMBER = "member", "Portal only"


def role_of(user: User) -> Role:
    if not user.is_staff:
        return Role.MEMBER
    if user.is_superuser:
        return Role.ADMINISTRATOR
    prefetch_related_objects([user], "groups")
    return Role.OPERATOR if any(group.name == _OPERATORS for group in user.groups.all()) else Role.READ_ONLY


def assign(user: User, role: Role) -> None:
    if role == role_of(user):
        return
    user.is_staff, user.is_superuser = role != Role.MEMBER, role == Role.ADMINISTRATOR
    User.objects.filter(pk=user.pk).update(is_staff=user.is_staff, is_superuser=user.is_superuser)
    user.groups.set([Group.objects.get_or_create(name=_OPERATORS)[0]] if role == Role.OPERATOR else [])
    audit.record("gave a role to", user, role=role.label)


class RoleBackend(ModelBackend):
    """Django grants administrators everything before it asks this."""

    def has_perm(self, user_obj: Any, perm: str, obj: Any = None) -> bool:
        app, _, codename = perm.partition(".")
        if not self.has_module_perms(user_obj, app):
            return False
        return codename.startswith("view_") or role_of(user_obj) == Role.OPERATOR

    def has_module_perms(self, user_obj: Any, app_label: str) -> bool:
        return bool(user_obj.is_active and user_obj.is_staff and app_label != "auth")
