"""Settings come from the environment. docs/settings.md lists them."""

from reach_site.settings.console import *
from reach_site.settings.dispatch import *
from reach_site.settings.gateway import *
from reach_site.settings.notify import *
from reach_site.settings.operations import *
from reach_site.settings.site import *
from reach_site.settings.stores import *
