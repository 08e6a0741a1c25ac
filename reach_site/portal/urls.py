from django.urls import path

from reach_site.portal.views import account, credentials, deliveries, endpoints, keys, overview, tasks

app_name = "portal"

urlpatterns = [
    path("", account.start, name="start"),
    # No tenant's name starts with a hyphen.
    path("-/join/<slug:token>/", account.join, name="join"),
    path("-/password/", account.password, name="password"),
    path("-/connected/", credentials.connected, name="connected"),
    *overview.Overview.urls(),
    *tasks.Tasks.urls(),
    *endpoints.Endpoints.urls(),
    *deliveries.Deliveries.urls(),
    *keys.Keys.urls(),
    *credentials.Credentials.urls(),
]
