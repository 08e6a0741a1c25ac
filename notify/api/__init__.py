"""The tenant's resource routes: endpoints, deliveries and the callback secret."""
