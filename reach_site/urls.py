import sys

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.urls import include, path, re_path
from django.views import defaults
from django.views.decorators.csrf import csrf_exempt
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerSplitView

from reach_core import jsonio
from reach_core.errors import STORE_DOWN, ErrorBody, ErrorReply, StoreUnavailable
from reach_core.hot.table import methods_at


@csrf_exempt
def no_such_route(request: HttpRequest) -> HttpResponse:
    if allowed := ", ".join(methods_at(request.path)):
        status, error = 405, ErrorBody("method_not_allowed", f"This route takes {allowed}.")
    else:
        hint = "Paths have no trailing slash." if request.path.endswith("/") else "/api/docs lists the routes."
        status, error = 404, ErrorBody("not_found", f"There is no such route. {hint}")
    headers = {"Allow": allowed} if allowed else None
    return HttpResponse(jsonio.dumps(ErrorReply(error)), "application/json", status, headers=headers)


def handler500(request: HttpRequest) -> HttpResponse:
    """Here, and not in a middleware, because loading the session can be what fails."""
    if isinstance(sys.exception(), STORE_DOWN):
        return HttpResponse(render_to_string("503.html"), status=503, headers=StoreUnavailable().headers)
    return defaults.server_error(request)


urlpatterns = [
    path("api/v1/", include("dispatch.urls")),
    path("api/v1/", include("gateway.urls")),
    path("api/v1/", include("notify.urls")),
    path("api/schema", SpectacularJSONAPIView.as_view(), name="schema"),
    path("api/docs", SpectacularSwaggerSplitView.as_view(url_name="schema"), name="api-docs"),
    re_path(r"^(?:api/|mcp/?$)", no_such_route),
    path("portal/", include("reach_site.portal.urls")),
    path("", include("reach_site.console.urls")),
]
