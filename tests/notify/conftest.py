import pytest


@pytest.fixture(autouse=True)
def quick_retries(settings):
    settings.REACH_DELIVERY_RETRY_S = [0.02, 0.02]
