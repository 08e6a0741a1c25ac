"""The sidebar."""

from typing import Any

from django.http import HttpRequest

# A group's title, then each page's title, icon, path and the permission that shows it.
_GROUPS: dict[str, list[tuple[str, str, str, str | None]]] = {
    "": [
        ("Home", "space_dashboard", "/admin/", None),
        ("Live board", "view_kanban", "/board/", None),
    ],
    "Activity": [
        ("Tasks", "task_alt", "/admin/dispatch/task/", None),
        ("Calls", "swap_horiz", "/admin/gateway/call/", None),
        ("Approvals", "approval", "/admin/approvals/", None),
        ("Deliveries", "outbox", "/admin/notify/delivery/", None),
    ],
    "Registry": [
        ("Tools", "construction", "/admin/registry/tool/", None),
        ("MCP servers", "dns", "/admin/gateway/mcpserver/", None),
        ("Agents", "smart_toy", "/admin/registry/agent/", None),
        ("Routes", "alt_route", "/admin/dispatch/route/", None),
        ("Endpoints", "webhook", "/admin/notify/endpoint/", None),
        ("Chat bots", "forum", "/admin/notify/bot/", None),
    ],
    "Access": [
        ("Tenants", "apartment", "/admin/registry/tenant/", None),
        ("Members", "badge", "/admin/registry/member/", None),
        ("Invitations", "mail", "/admin/registry/invitation/", None),
        ("Keys", "key", "/admin/registry/key/", None),
        ("Credentials", "lock", "/admin/registry/credential/", None),
        ("Users", "group", "/admin/auth/user/", "auth.view_user"),
        ("Audit log", "history", "/admin/registry/change/", None),
    ],
}


def sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    return [
        {
            "title": group,
            "items": [
                {
                    "title": title,
                    "icon": icon,
                    "link": path,
                    "active": request.path == path or (path != "/admin/" and request.path.startswith(path)),
                }
                for title, icon, path, permission in pages
                if permission is None or request.user.has_perm(permission)
            ],
        }
        for group, pages in _GROUPS.items()
    ]
